@ The inner loops for Arm's DSP extension. scalar.rs says in Rust what each computes,
@ and dsp.rs lays out their frames. They need all 14 registers, so they are whole
@ functions, each in its own section for the linker to drop.

    .syntax unified
    .thumb
@ Link-time optimisation assembles this with no target features, so name the subset in use.
    .arch armv7e-m

@ What a loop does with its sums: store them, or requantise as rescale.rs explains.
    .set SUMS, 0
    .set SIGNED, 1
    .set RECTIFIED, 2

.macro function name
    .pushsection .text.\name, "ax", %progbits
    .p2align 2
    .global \name
    .type \name, %function
    .thumb_func
\name:
    push    {r4-r11, lr}
.endm

.macro end_function name
    pop     {r4-r11, pc}
    .size \name, . - \name
    .popsection
.endm

@ sum = (sum * multiplier + offset) >> shift, rounded twice.
.macro rescale mode, sum, multiplier, offset, shift, spare
    add     \spare, \sum, \offset
.if \mode == SIGNED
    add     \spare, \spare, \sum, asr #31
.endif
    smmlar  \sum, \sum, \multiplier, \spare
    asr     \sum, \sum, \shift
.endm

.macro requantise mode, sum, multiplier, offset, shift, spare
    rescale \mode, \sum, \multiplier, \offset, \shift, \spare
    ssat    \sum, #8, \sum
.endm

@ Turns a count of iterations into the address that many before the end of the
@ unrolled loop from label 3 to label 4.
.macro entry_point count, unroll, spare, other_spare
    adr.w   \spare, 4f
    movw    \other_spare, #:lower16:((4f - 3f) / \unroll)
    mls     \count, \count, \other_spare, \spare
    orr     \count, \count, #1
.endm

@ The second filter's sum from its accumulator, which started where the first one's
@ did. See paired.rs for the folded form.
.macro second_sum mode, second, first, bias
.if \mode == SUMS
    add     \second, \second, \bias
.else
    sub     \second, \second, \first
    add     \second, \bias, \second, asr #8
.endif
.endm

.macro start_second mode, second, first
.if \mode == SUMS
    mov     \second, #0
.else
    mov     \second, \first
.endif
.endm

@ Copies a TileFrame to the stack, and leaves the weights in r6.
    .set OUTPUT, 0
    .set RESCALES, 8
    .set INPUT, 16
    .set INPUT_END, 24
    .set WEIGHTS_END, 28
.macro enter_tile
    mov     r6, r1
    ldm     r0, {r0-r5, r7, r8}
    entry_point r5, 8, r9, r10
    push    {r0-r5, r7, r8}
.endm

@ Saves the output (r0) and the rescales (r2, less the rewind in r3), and goes back
@ to label 2 for the next block.
.macro next_block
    sub     r2, r2, r3
    str     r0, [sp, #OUTPUT]
    str     r2, [sp, #RESCALES]
    ldr     r1, [sp, #WEIGHTS_END]
    cmp     r6, r1
    bne     2b
.endm

@ ---------------------------------------------------------------------------------
@ Widening. r0 next segment, r2 their end, r3 offset, r4 step, r5 bytes per segment,
@ r1 target, r6 source, r7 its end, r8-lr the halves.
.macro widen name, pixels
    function \name
    ldm     r0, {r0, r2-r5}
2:  ldr     r6, [r0], #4
    add     r6, r6, r3
    add     r7, r6, r5
.if \pixels == 3
3:  ldr     r12, [r6, r4]
    ldr     lr, [r6, r4, lsl #1]
    ldr     r11, [r6], #4
    sxtb16  r8, r11
    sxtb16  r9, r12
    sxtb16  r10, lr
    sxtb16  r11, r11, ror #8
    sxtb16  r12, r12, ror #8
    sxtb16  lr, lr, ror #8
    stm     r1!, {r8-r12, lr}
.else
3:  ldr     r11, [r6], #4
    sxtb16  r8, r11
    sxtb16  r11, r11, ror #8
    str     r11, [r1, #12]
    str     r8, [r1], #24
.endif
    cmp     r6, r7
    bne     3b
    cmp     r0, r2
    bne     2b
    end_function \name
.endm

    widen tensorplan_widen_one, 1
    widen tensorplan_widen_three, 3

@ ---------------------------------------------------------------------------------
@ Convolution: three pixels by two filters, 17 instructions for 24 products.
@ r0 patches, r1-r3 inputs, r4-r5 weights, r6 next weights, r7 spare,
@ r8-r10 the first filter's sums, r11-lr the second one's.
.macro conv_word mode, word
    ldm     r0!, {r1-r3}
.if \mode == SUMS
    sxtb16  r7, \word, ror #8
    conv_products r11, r12, lr, r7
.else
    conv_products r11, r12, lr, \word
.endif
    sxtb16  \word, \word
    conv_products r8, r9, r10, \word
.endm

.macro conv_products a, b, c, weights
    smlad   \a, r1, \weights, \a
    smlad   \b, r2, \weights, \b
    smlad   \c, r3, \weights, \c
.endm

@ r0 output, r1 pitch, r2 rescales. The rewind in r3 gives way to a spare.
.macro conv_store mode, a, b, c
    ldm     r2!, {r4, r5, r7}
    requantise \mode, \a, r4, r5, r7, r3
    requantise \mode, \b, r4, r5, r7, r3
    requantise \mode, \c, r4, r5, r7, r3
    strb    \c, [r0, r1, lsl #1]
    strb    \b, [r0, r1]
    strb    \a, [r0], #1
.endm

.macro conv name, mode
    function \name
    enter_tile
2:  ldr     r8, [r6], #4
    mov     r9, r8
    mov     r10, r8
    start_second \mode, r11, r8
    start_second \mode, r12, r8
    start_second \mode, lr, r8
    ldrd    r0, r1, [sp, #INPUT]
    bx      r1
3:
.rept 8
    ldm     r6!, {r4, r5}
    conv_word \mode, r4
    conv_word \mode, r5
.endr
4:  ldr     r1, [sp, #INPUT_END]
    cmp     r0, r1
    bne     3b
    ldr     r1, [r6], #4
    second_sum \mode, r11, r8, r1
    second_sum \mode, r12, r9, r1
    second_sum \mode, lr, r10, r1
    ldm     sp, {r0-r2}
.if \mode == SUMS
    stm     r0, {r8-r12, lr}
.else
    conv_store \mode, r8, r9, r10
    conv_store \mode, r11, r12, lr
    ldr     r3, [sp, #RESCALES + 4]
    next_block
.endif
    add     sp, #32
    end_function \name
.endm

    conv tensorplan_conv_sums, SUMS
    conv tensorplan_conv_signed, SIGNED
    conv tensorplan_conv_rectified, RECTIFIED

@ ---------------------------------------------------------------------------------
@ Dense: one input row by four filters, 16 instructions for 16 products.
@ r0 input, r1-r4 weights, r5 and r7 the input's even and odd halves, r6 next
@ weights, r8-r11 sums, r12 spare, lr the input's end.
.macro dense_word mode, first, second, inputs, word
.if \mode == SUMS
    sxtb16  r12, \word, ror #8
    smlad   \second, \inputs, r12, \second
.else
    smlad   \second, \inputs, \word, \second
.endif
    sxtb16  \word, \word
    smlad   \first, \inputs, \word, \first
.endm

.macro dense_store mode, sum
    ldm     r2!, {r4, r5, r7}
    requantise \mode, \sum, r4, r5, r7, r1
    strb    \sum, [r0], #1
.endm

.macro dense name, mode
    function \name
    enter_tile
    mov     lr, r7
2:  ldm     r6!, {r8, r10}
    start_second \mode, r9, r8
    start_second \mode, r11, r10
    ldrd    r0, r1, [sp, #INPUT]
    bx      r1
3:
.rept 8
    ldr     r7, [r0], #4
    ldm     r6!, {r1-r4}
    sxtb16  r5, r7
    sxtb16  r7, r7, ror #8
    dense_word \mode, r8, r9, r5, r1
    dense_word \mode, r8, r9, r7, r2
    dense_word \mode, r10, r11, r5, r3
    dense_word \mode, r10, r11, r7, r4
.endr
4:  cmp     r0, lr
    bne     3b
    ldm     r6!, {r1, r2}
    second_sum \mode, r9, r8, r1
    second_sum \mode, r11, r10, r2
    ldm     sp, {r0-r3}
.if \mode == SUMS
    stm     r0, {r8-r11}
.else
    dense_store \mode, r8
    dense_store \mode, r9
    dense_store \mode, r10
    dense_store \mode, r11
    next_block
.endif
    add     sp, #32
    end_function \name
.endm

    dense tensorplan_dense_sums, SUMS
    dense tensorplan_dense_signed, SIGNED
    dense tensorplan_dense_rectified, RECTIFIED

@ ---------------------------------------------------------------------------------
@ Depthwise: four channels by two taps, 15 instructions for 8 products.
@ r0 next tap, r1-r3 inputs, r4-r5 weights, r6 next weights, r7 output, r8-r11 sums,
@ r12 offset of the pixel and block, lr rescales. A StripFrame is on the stack.
    .set TAPS, 0
    .set PAIRS_END, 8
    .set WEIGHTS, 16
    .set BLOCKS_END, 24
    .set SKIP, 28

@ Two channels' inputs for two taps are in `inputs`, as [a0 b0 a1 b1].
.macro depthwise_pair a, b, inputs
    ldm     r6!, {r4, r5}
    sxtb16  r3, \inputs
    sxtb16  \inputs, \inputs, ror #8
    smlad   \a, r3, r4, \a
    smlad   \b, \inputs, r5, \b
.endm

.macro depthwise_store mode, sum
    ldm     lr!, {r1-r3}
    requantise \mode, \sum, r1, r2, r3, r2
    strb    \sum, [r7], #1
.endm

.macro depthwise name, mode
    function \name
    mov     r12, r1
    mov     r7, r2
    ldm     r0, {r0-r6, r8, r9}
    entry_point r1, 4, r10, r11
    push    {r0-r6, r8, r9}
6:  ldrd    r6, lr, [sp, #WEIGHTS]
2:  ldm     r6!, {r8-r11}
    ldrd    r0, r1, [sp, #TAPS]
    bx      r1
3:
.rept 4
    ldm     r0!, {r1, r3}
    ldr     r1, [r1, r12]
    ldr     r3, [r3, r12]
    pkhtb   r2, r3, r1, asr #16
    pkhbt   r1, r1, r3, lsl #16
    depthwise_pair r8, r9, r1
    depthwise_pair r10, r11, r2
.endr
4:  ldrd    r1, r2, [sp, #PAIRS_END]
    cmp     r0, r1
    bne     3b
    cbz     r2, 5f
    ldr     r1, [r1]
    ldr     r1, [r1, r12]
    ldm     r6!, {r4, r5}
    sxtb16  r3, r1
    sxtb16  r1, r1, ror #8
    smlabb  r8, r3, r4, r8
    smlabt  r9, r1, r4, r9
    smlatb  r10, r3, r5, r10
    smlatt  r11, r1, r5, r11
5:
.if \mode == SUMS
    stm     r7, {r8-r11}
.else
    depthwise_store \mode, r8
    depthwise_store \mode, r9
    depthwise_store \mode, r10
    depthwise_store \mode, r11
    add     r12, r12, #4
    ldr     r1, [sp, #BLOCKS_END]
    cmp     r6, r1
    bne     2b
    ldrd    r1, r2, [sp, #SKIP]
    add     r12, r12, r1
    cmp     r7, r2
    bne     6b
.endif
    add     sp, #36
    end_function \name
.endm

    depthwise tensorplan_depthwise_sums, SUMS
    depthwise tensorplan_depthwise_signed, SIGNED
    depthwise tensorplan_depthwise_rectified, RECTIFIED

@ ---------------------------------------------------------------------------------
@ Add. r0 coarse, r1 fine, r2 output, r3 its end, r4-r11 a ProvedAdd, r12 and lr values.
    function tensorplan_add
    ldrd    r4, r3, [r3]
    ldm     r4, {r4-r11}
2:  ldrsb   r12, [r1], #1
    add     r12, r5, r12, lsl #20
    rescale SIGNED, r12, r6, r7, r8, lr
    ldrsb   lr, [r0], #1
    add     r12, r12, r4
    add     r12, r12, lr, lsl #19
    requantise SIGNED, r12, r9, r10, r11, lr
    strb    r12, [r2], #1
    cmp     r2, r3
    bne     2b
    end_function tensorplan_add

@ Four rows of i8 weights times 16-bit inputs, four inputs at a time.
@ r0 inputs, r1 weights, r2 the distance between rows, r3 a WideFrame.
.macro wide_row sum
    sxtb16  r11, r10
    sxtb16  r10, r10, ror #8
    smlad   \sum, r8, r11, \sum
    smlad   \sum, r9, r10, \sum
.endm

function tensorplan_wide_sums
    ldm     r3, {r4-r7, lr}
    add     r12, r2, r2, lsl #1
2:  ldr     r10, [r0], #4
    ldr     r11, [r0], #4
    pkhbt   r8, r10, r11, lsl #16
    pkhtb   r9, r11, r10, asr #16
    ldr     r10, [r1, r2]
    wide_row r5
    ldr     r10, [r1, r2, lsl #1]
    wide_row r6
    ldr     r10, [r1, r12]
    wide_row r7
    ldr     r10, [r1], #4
    wide_row r4
    cmp     r0, lr
    bne     2b
    stm     r3, {r4-r7}
end_function tensorplan_wide_sums
