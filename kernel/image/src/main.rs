//! The kernel, as the program that boots.

#![cfg_attr(guest, no_std, no_main)]

skerry_sys::entry!(skerry_kernel::run);
