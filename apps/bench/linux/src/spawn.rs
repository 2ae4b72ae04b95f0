//! Starting a program in Linux's cheapest way. `std` and `posix_spawn` would map a stack and visit
//! every signal's handler first.

use std::time::Duration;

use crate::prelude::*;

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub fn spawn() -> Result<Duration> {
    use std::ffi::{c_int, c_void};
    use std::ptr::{null, null_mut};

    extern "C" fn child(_: *mut c_void) -> c_int {
        let arguments = [c"true".as_ptr(), null()];
        // SAFETY: each string ends in a zero, and the list in a null pointer.
        unsafe { libc::execv(c"/bin/true".as_ptr(), arguments.as_ptr()) }
    }

    let mut stack = vec![0_u128; 4096];
    let run = |_: &()| {
        let (top, mut status) = (stack.as_mut_ptr_range().end.cast(), -1);
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
        // SAFETY: this thread stands still for as long as the child uses its memory, and the child
        // has a stack of its own. `status` outlives the wait.
        unsafe { libc::waitpid(libc::clone(child, top, flags, null_mut()), &raw mut status, 0) };
        if status == 0 { Ok(()) } else { Err(Error::other("/bin/true failed")) }
    };
    crate::measure(5, || Ok(()), run)
}

#[cfg(not(target_os = "linux"))]
pub fn spawn() -> Result<Duration> {
    Err(Error::other("this runs only on Linux"))
}
