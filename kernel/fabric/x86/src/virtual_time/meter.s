// The ways in and out of the fabric under virtual time. Each reads the time-stamp counter at a
// fixed distance from ring 3, which meter.rs has as constants.

.macro stamp field
    rdtsc
    mov [rip + {shared} + \field], eax
    mov [rip + {shared} + \field + 4], edx
.endm

.macro stamp_arrival
    mov [rip + {shared} + {spill}], rax
    mov [rip + {shared} + {spill} + 8], rdx
    stamp {arrived}
    mov rax, [rip + {shared} + {spill}]
    mov rdx, [rip + {shared} + {spill} + 8]
.endm

.section .text.metered, "ax"

.globl metered_syscall_entry
metered_syscall_entry:
    nop                                 // stands for the call in a stub
    stamp_arrival
    jmp syscall_entry

.balign 16
.globl metered_interrupt_stubs
metered_interrupt_stubs:
.set .Lmetered_vector, 0
.rept 256
.balign 16
    call .Lstamp_interrupt
    jmp interrupt_stubs + 16 * .Lmetered_vector
.set .Lmetered_vector, .Lmetered_vector + 1
.endr

.Lstamp_interrupt:
    stamp_arrival
    ret

// rdi: the context. rsi: the timer's register. edx: what to write there, unless that is 0.
.globl metered_exit
metered_exit:
    fninit
    fxrstor64 [rdi + {vectors}]
    push {data}
    push [rdi + {rsp}]
    push [rdi + {rflags}]
    push {code}
    push [rdi + {rip}]
    push [rdi + {rax}]
    push [rdi + {rdx}]
    push rsi
    push rdx
    mov rax, rdi
.set .Lregister, {rax}
.irp register, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12, r13, r14, r15
.set .Lregister, .Lregister + 8
    mov \register, [rax + .Lregister]
.endr
    pop rdx
    pop rax
    test edx, edx
    jz .Ltimer_is_set
    mov [rax], edx
.Ltimer_is_set:
    stamp {departed}
    pop rdx
    pop rax
    iretq

.text
