/*
 * dlsym and dlopen. RTLD_NEXT, RTLD_DEFAULT and the search path are relative to whoever the return
 * address belongs to, so a call that is not ours must reach the real function by a jump, with the
 * stack as we found it.
 *
 * `divert`(first, second, caller) returns two words: an answer, and where to jump instead.
 */
	.macro interpose name, divert
	.text
	.globl \name
	.type \name, %function
	.p2align 4
\name:
	.cfi_startproc
#if defined(__x86_64__)
	endbr64
	mov (%rsp), %rdx
	sub $24, %rsp
	.cfi_adjust_cfa_offset 24
	mov %rdi, (%rsp)
	mov %rsi, 8(%rsp)
	call \divert
	mov (%rsp), %rdi
	mov 8(%rsp), %rsi
	add $24, %rsp
	.cfi_adjust_cfa_offset -24
	test %rdx, %rdx
	jz 1f
	jmp *%rdx
1:	ret
#elif defined(__aarch64__)
	hint #34 /* bti c */
	stp x29, x30, [sp, #-32]!
	.cfi_def_cfa_offset 32
	.cfi_offset x29, -32
	.cfi_offset x30, -24
	mov x29, sp
	stp x0, x1, [sp, #16]
	mov x2, x30
	bl \divert
	mov x16, x1
	cbz x16, 1f
	ldp x0, x1, [sp, #16]
1:	ldp x29, x30, [sp], #32
	.cfi_restore x29
	.cfi_restore x30
	.cfi_def_cfa_offset 0
	cbz x16, 2f
	br x16
2:	ret
#else
#error "dlsym's jump is written for x86-64 and aarch64"
#endif
	.cfi_endproc
	.size \name, . - \name
	.endm

	interpose dlsym, gt_cu_divert
	interpose dlopen, gt_cu_divert_open

	.section .note.GNU-stack, "", %progbits
