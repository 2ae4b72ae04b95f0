// From the PVH entry in protected mode, and from the start-up IPI in real mode, to `start`.

.set HIGH, 0xffffffff80000000
.set TABLE, 0x3                         // present, writable
.set LARGE, 0x80
.set UNCACHED, 0x18
.set DEVICES, 0xb0000000                // from here up to 4 GiB, q35 has no DRAM
.set NO_EXECUTE_HIGH_WORD, 0x80000000
.set CR0_FLAGS, 0x80010033              // paging, write protect, native FPU errors, protected mode
.set CR4_FLAGS, 0x620                   // PAE, FXSAVE and SSE exceptions: compiled Rust uses SSE
.set EFER_FLAGS, 0x901                  // no-execute, long mode, syscall

.section .note.pvh, "a", @note
.balign 4
    .long 4, 8, 18                      // XEN_ELFNOTE_PHYS32_ENTRY
    .asciz "Xen"
    .quad pvh_entry - HIGH

.macro enable_long_mode
    mov $CR4_FLAGS, %eax
    mov %eax, %cr4
    mov $(boot_root - HIGH), %eax
    mov %eax, %cr3
    mov $0xc0000080, %ecx
    mov $EFER_FLAGS, %eax
    xor %edx, %edx
    wrmsr
    mov $CR0_FLAGS, %eax
    mov %eax, %cr0
.endm

.section .text.boot, "ax"
.code32
.globl pvh_entry
pvh_entry:
    cld
    // The first 4 GiB, in 2 MiB pages. Registers are uncached, whatever the firmware's MTRRs say.
    xor %ecx, %ecx
1:  mov %ecx, %eax
    shl $21, %eax
    or $(TABLE | LARGE), %eax
    cmp $DEVICES, %eax
    jb 2f
    or $UNCACHED, %eax
2:  mov %eax, (low_directories - HIGH)(, %ecx, 8)
    inc %ecx
    cmp $2048, %ecx
    jb 1b
.irp n, 0, 1, 2, 3
    movl $(low_directories - HIGH + \n * 4096 + TABLE), direct_pointers - HIGH + \n * 8
.endr
    // They appear at 0, for booting only, and as the direct map.
    movl $(direct_pointers - HIGH + TABLE), boot_root - HIGH
    movl $(direct_pointers - HIGH + TABLE), boot_root - HIGH + 256 * 8
    movl $NO_EXECUTE_HIGH_WORD, boot_root - HIGH + 256 * 8 + 4
    // The fabric itself: read-only code, then data that cannot be run.
    movl $(high_pointers - HIGH + TABLE), boot_root - HIGH + 511 * 8
    movl $(high_directory - HIGH + TABLE), high_pointers - HIGH + 510 * 8
    movl $(0x200000 | LARGE | 1), high_directory - HIGH + 8
    movl $(0x400000 | LARGE | TABLE), high_directory - HIGH + 2 * 8
    movl $(small_pages - HIGH + TABLE), high_directory - HIGH + 3 * 8
    mov $(0x600000 | TABLE), %eax
    xor %ecx, %ecx
1:  mov %eax, (small_pages - HIGH)(, %ecx, 8)
    add $4096, %eax
    inc %ecx
    cmp $512, %ecx
    jb 1b
.irp n, 2, 3
    movl $NO_EXECUTE_HIGH_WORD, high_directory - HIGH + \n * 8 + 4
.endr

    lgdt boot_gdt_pointer - HIGH
    enable_long_mode
    ljmp $8, $(long_mode - HIGH)

// Copied to a low page, where the other vCPUs start.
.code16
.globl trampoline, trampoline_end
trampoline:
    lgdtl %cs:(boot_gdt_pointer - trampoline)
    enable_long_mode
    ljmpl $8, $(long_mode - HIGH)
boot_gdt_pointer:
    .word 15
    .long boot_gdt - HIGH
trampoline_end:

.balign 8
boot_gdt:
    .quad 0, 0x00af9b000000ffff

.code64
long_mode:
    movabs $1f, %rax
    jmp *%rax
1:  mov $1, %edi
    lock xadd %edi, started_cpus(%rip)
    cmp ${max_cpus}, %edi
    jae 2f
    mov ${max_cpus}, %eax               // the homes are in reverse order
    sub %edi, %eax
    imul ${stack_bytes}, %eax, %eax
    lea ({homes} - {stack_end_from_top})(%rax), %rsp
    mov %ebx, %esi                      // the PVH start info, on the first vCPU
    xor %ebp, %ebp
    call {start}
2:  hlt
    jmp 2b

.section .bss.boot, "aw", @nobits
.balign 4096
.globl boot_root, direct_pointers, small_pages
boot_root:       .skip 4096
direct_pointers: .skip 4096
low_directories: .skip 4 * 4096
high_pointers:   .skip 4096
high_directory:  .skip 4096
small_pages:     .skip 4096
started_cpus:    .skip 4

.text
