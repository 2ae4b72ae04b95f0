// What compiled Rust expects of a C library. The fabric includes this file too.
//
// Long copies are runs of `movsq`, which QEMU runs twice as fast as SSE moves, and many times as fast
// as `rep movs`. Short ones load their first and last pieces before they store, which makes them
// right for overlapping buffers too.

.section .text.memmove, "ax"
.globl memcpy, memmove
memcpy:
memmove:
    mov rax, rdi
    cmp rdx, 16
    jae .Lcopy_16
    cmp edx, 4
    jae .Lcopy_4
    test edx, edx
    jz .Lcopy_done
    movzx ecx, byte ptr [rsi]
    movzx r8d, byte ptr [rsi + rdx - 1]
    cmp edx, 3
    jb .Lcopy_ends
    movzx esi, byte ptr [rsi + 1]
    mov [rdi + 1], sil
.Lcopy_ends:
    mov [rdi], cl
    mov [rdi + rdx - 1], r8b
.Lcopy_done:
    ret
.Lcopy_4:
    cmp edx, 8
    jae .Lcopy_8
    mov ecx, [rsi]
    mov esi, [rsi + rdx - 4]
    mov [rdi], ecx
    mov [rdi + rdx - 4], esi
    ret
.Lcopy_8:
    mov rcx, [rsi]
    mov rsi, [rsi + rdx - 8]
    mov [rdi], rcx
    mov [rdi + rdx - 8], rsi
    ret
.Lcopy_16:
    movups xmm8, [rsi]
    movups xmm9, [rsi + rdx - 16]
    lea r8, [rdi + rdx - 16]
    cmp rdx, 32
    jbe .Lcopy_edges
    cmp rdx, 64
    ja .Lcopy_long
    movups xmm0, [rsi + 16]
    movups xmm1, [rsi + rdx - 32]
    movups [rdi + 16], xmm0
    movups [r8 - 16], xmm1
    jmp .Lcopy_edges
.Lcopy_long:
    mov rcx, rdi
    sub rcx, rsi
    cmp rcx, rdx
    jb .Lcopy_backwards
    sub rdx, 128
    jb .Lcopy_rest
.Lcopy_128:
.rept 16
    movsq
.endr
    sub rdx, 128
    jae .Lcopy_128
.Lcopy_rest:
    cmp rdi, r8
    jae .Lcopy_edges
.Lcopy_one:
    movups xmm0, [rsi]
    movups [rdi], xmm0
    add rsi, 16
    add rdi, 16
    cmp rdi, r8
    jb .Lcopy_one
.Lcopy_edges:
    movups [rax], xmm8
    movups [r8], xmm9
    ret
.Lcopy_backwards:
    movups xmm0, [rsi + rdx - 16]
    movups [rdi + rdx - 16], xmm0
    sub rdx, 16
    cmp rdx, 16
    ja .Lcopy_backwards
    jmp .Lcopy_edges

.section .text.memset, "ax"
.globl memset
memset:
    mov rax, rdi
    cmp rdx, 16
    jae .Lset_16
    test edx, edx
    jz .Lset_done
.Lset_byte:
    mov [rdi + rdx - 1], sil
    dec edx
    jnz .Lset_byte
.Lset_done:
    ret
.Lset_16:
    movzx esi, sil
    imul esi, esi, 0x01010101
    movd xmm0, esi
    pshufd xmm0, xmm0, 0
    lea r8, [rdi + rdx - 16]
    sub rdx, 256
    jb .Lset_rest
    cmp rdx, 2048 - 256
    jb .Lset_256
.Lset_2048:
.set .Lat, 0
.rept 128
    movups [rdi + .Lat], xmm0
.set .Lat, .Lat + 16
.endr
    add rdi, 2048
    sub rdx, 2048
    cmp rdx, 2048 - 256
    jge .Lset_2048
    test rdx, rdx
    js .Lset_rest
.Lset_256:
.irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    movups [rdi + \n * 16], xmm0
.endr
    add rdi, 256
    sub rdx, 256
    jae .Lset_256
.Lset_rest:
    cmp rdi, r8
    jae .Lset_edge
.Lset_one:
    movups [rdi], xmm0
    add rdi, 16
    cmp rdi, r8
    jb .Lset_one
.Lset_edge:
    movups [r8], xmm0
    ret

.section .text.memcmp, "ax"
.globl memcmp, bcmp
// Only equality matters here, so 4 to 16 bytes are compared as their first and last pieces.
bcmp:
    lea rax, [rdx - 4]
    cmp rax, 16 - 4
    ja memcmp
    cmp edx, 8
    ja .Lequal_8
    mov eax, [rdi]
    mov ecx, [rdi + rdx - 4]
    xor eax, [rsi]
    xor ecx, [rsi + rdx - 4]
    or eax, ecx
    ret
.Lequal_8:
    mov r8, [rdi]
    mov rcx, [rdi + rdx - 8]
    xor r8, [rsi]
    xor rcx, [rsi + rdx - 8]
    xor eax, eax
    or rcx, r8
    setnz al
    ret
memcmp:
    xor ecx, ecx
.Lcompare_8:
    lea r8, [rcx + 8]
    cmp r8, rdx
    ja .Lcompare_bytes
    mov rax, [rdi + rcx]
    cmp rax, [rsi + rcx]
    jne .Lcompare_bytes
    mov rcx, r8
    jmp .Lcompare_8
.Lcompare_bytes:
    xor eax, eax
.Lcompare_byte:
    cmp rcx, rdx
    jae .Lcompare_done
    movzx eax, byte ptr [rdi + rcx]
    movzx r8d, byte ptr [rsi + rcx]
    inc rcx
    sub eax, r8d
    jz .Lcompare_byte
.Lcompare_done:
    ret

// The precompiled `core` and `alloc` refer to these, but nothing unwinds.
.section .text.unwind, "ax"
.globl rust_eh_personality, _Unwind_Resume
rust_eh_personality:
_Unwind_Resume:
    ud2

.text
