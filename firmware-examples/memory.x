/* A small part of QEMU's mps2-an386. Put your chip's memory here. */
MEMORY
{
  FLASH : ORIGIN = 0x00000000, LENGTH = 128K
  RAM : ORIGIN = 0x20000000, LENGTH = 32K
}
