//! A file as the buffer that prost decodes from, which seeks over what is skipped.

use prost::bytes::Buf;
use std::io::{self, BufRead, BufReader, Read, Seek};

pub struct Stream<R> {
    reader: BufReader<R>,
    remaining: usize,
    failure: Option<io::Error>,
}

impl<R: Read + Seek> Stream<R> {
    /// Starts at the file's current position, which is `length` before its end.
    pub fn new(file: R, length: usize) -> Self {
        let mut stream = Self {
            reader: BufReader::new(file),
            remaining: length,
            failure: None,
        };
        stream.advance(0);
        stream
    }

    /// A buffer cannot fail, so one that meets an error goes on with zeros, and this reports it.
    pub fn finish(self) -> io::Result<()> {
        self.failure.map_or(Ok(()), Err)
    }

    fn skip(&mut self, count: usize) -> io::Result<()> {
        self.reader.seek_relative(count as i64)?;
        match self.remaining > 0 && self.reader.fill_buf()?.is_empty() {
            true => Err(io::ErrorKind::UnexpectedEof.into()),
            false => Ok(()),
        }
    }
}

impl<R: Read + Seek> Buf for Stream<R> {
    fn remaining(&self) -> usize {
        self.remaining
    }

    fn chunk(&self) -> &[u8] {
        let chunk = if self.failure.is_some() {
            &[0; 256]
        } else {
            self.reader.buffer()
        };
        &chunk[..chunk.len().min(self.remaining)]
    }

    fn advance(&mut self, count: usize) {
        self.remaining -= count;
        if self.failure.is_none() {
            self.failure = self.skip(count).err();
        }
    }
}
