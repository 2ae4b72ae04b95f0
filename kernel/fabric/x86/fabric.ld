/* The fabric is loaded at 2 MiB and runs in the top 2 GiB. Its code has one 2 MiB page to itself,
   so that no page is both writable and executable. boot.s maps exactly this. */
ENTRY(pvh_entry_address)
HIGH = 0xffffffff80000000;

PHDRS {
    text PT_LOAD FLAGS(5);
    data PT_LOAD FLAGS(6);
    note PT_NOTE;
}

SECTIONS {
    . = HIGH + 2M;
    .text : AT(ADDR(.text) - HIGH) { KEEP(*(.text.boot)) . = ALIGN(4K); *(.text.entry.round_trip) *(.text.entry) *(.text .text.*) } :text
    .rodata : { *(.rodata .rodata.*) *(.data.rel.ro .data.rel.ro.*) *(.got .got.*) } :text
    .note : { KEEP(*(.note.pvh)) } :text :note

    . = HIGH + 4M;
    .data : AT(ADDR(.data) - HIGH) { *(.data .data.*) } :data
    .bss : { *(.bss .bss.*) } :data
    ASSERT(. <= HIGH + 7M, "the fabric's data has outgrown its pages")

    /* The vCPUs' stacks lie in small pages, so that each can have a guard. Nothing clears them. */
    .homes HIGH + 7M (NOLOAD) : { *(.homes) } :NONE
    ASSERT(. <= HIGH + 8M, "the vCPUs' homes have outgrown their pages")

    /DISCARD/ : { *(.eh_frame .eh_frame_hdr .gcc_except_table .gcc_except_table.* .note.*) }
}

pvh_entry_address = pvh_entry - HIGH;
