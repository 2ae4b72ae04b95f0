// The ways into the fabric from ring 3. Each saves the running PE's registers in its context,
// switches to the top of the vCPU's stack, and calls a function that never returns.
//
// The kernel GS base points at the vCPU's `Cpu`. It is swapped in for a few instructions only, so
// everywhere else the GS base is the PE's, which is zero.

.macro save_preserved base
    mov [\base + {rbx}], rbx
    mov [\base + {rbp}], rbp
.irp n, 12, 13, 14, 15
    mov [\base + {r8} + (\n - 8) * 8], r\n
.endr
.endm

// All but rax, which the caller has moved out of the way.
.macro save_all base
    save_preserved \base
    mov [\base + {rcx}], rcx
    mov [\base + {rdx}], rdx
    mov [\base + {rsi}], rsi
    mov [\base + {rdi}], rdi
.irp n, 8, 9, 10, 11
    mov [\base + {r8} + (\n - 8) * 8], r\n
.endr
    fxsave64 [\base + {vectors}]
.endm

.section .text.entry, "ax"

// A DTU command clobbers what a C call does, so it saves only the rest.
.globl syscall_entry
syscall_entry:
    cmp rax, {command_base}
    swapgs
    jb .Lforeign
    mov r9, gs:[{this}]
    swapgs
    mov r8, [r9 + {context}]
    save_preserved r8
    mov [r8 + {rip}], rcx
    mov [r8 + {rflags}], r11
    mov [r8 + {rsp}], rsp
    mov rsp, [r9 + {stack}]
    mov rcx, r10
    mov r8, rax
    xor ebp, ebp
    call [r9 + {command}]

.Lforeign:
    mov gs:[{scratch}], rax
    mov rax, gs:[{context}]
    save_all rax
    mov [rax + {rip}], rcx
    mov [rax + {rflags}], r11
    mov [rax + {rsp}], rsp
    mov esi, {foreign_syscall}
    xor edx, edx
    jmp .Lsaved

// One 16-byte stub for each vector. All run on the interrupt stack, never on a live one.
.balign 16
.globl interrupt_stubs
interrupt_stubs:
.set vector, 0
.rept 256
.balign 16
.if !(vector == 8 || (vector >= 10 && vector <= 14) || vector == 17 || vector == 21 || vector == 29 || vector == 30)
    push 0
.endif
    .byte 0x68                          // push imm32
    .long vector
    jmp .Linterrupt
.set vector, vector + 1
.endr

// The stack holds the vector, the error code, rip, cs, rflags, rsp and ss.
.Linterrupt:
    cld
    test byte ptr [rsp + 24], 3
    jz .Lfrom_fabric
    swapgs
    mov gs:[{scratch}], rax
    mov rax, gs:[{context}]
    save_all rax
    pop rsi
    pop rdx
    pop qword ptr [rax + {rip}]
    pop rcx
    pop qword ptr [rax + {rflags}]
    pop qword ptr [rax + {rsp}]
.Lsaved:
    mov rdi, gs:[{this}]
    swapgs
    mov rcx, [rdi + {scratch}]
    mov [rax + {rax}], rcx
    mov rsp, [rdi + {stack}]
    xor ebp, ebp
    call {trap}

.Lfrom_fabric:
    cmp qword ptr [rsp], 1
    je .Ldebug
    mov rsi, [rsp]
    cmp rsi, 32
    jb .Lfatal
    // Interrupts are on only while the vCPU idles, and then nothing on its stack is needed.
    swapgs
    mov rdi, gs:[{this}]
    swapgs
    mov rsp, [rdi + {stack}]
    xor ebp, ebp
    call {awaken}

// A PE that single-steps `mov ss` and then `syscall` has its trap delivered here. It is dropped.
.Ldebug:
    add rsp, 16
    iretq

.Lfatal:
    mov rdi, [rsp + 16]
    mov rdx, [rsp + 8]
    mov rcx, rbp
    and rsp, -16
    call {fatal}

.text
