//! Functions that a test starts as programs of their own.

use core::{mem, ptr};

use serde::{Deserialize, Serialize};

/// A function of this binary, in a form that reaches another VPE which runs the same binary.
///
/// One is decoded only from a start-up block. Its loader also chose the program's code and entry
/// point, so it is trusted no more for this than it is anyway.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Function {
    run: usize,
    argument: usize,
}

impl Function {
    /// Stands for `run(argument)`.
    pub fn new<T>(run: fn(fn() -> T) -> !, argument: fn() -> T) -> Self {
        let address = |function: *const ()| function.expose_provenance();
        Self { run: address(run as *const ()), argument: address(argument as *const ()) }
    }

    pub fn call(self) -> ! {
        let addresses = [self.run, self.argument].map(ptr::with_exposed_provenance::<()>);
        // SAFETY: `new` took both from functions of this binary. The type that the second returns
        // is forgotten, but all function pointers are passed alike.
        let (run, argument) = unsafe {
            (
                mem::transmute::<*const (), fn(fn()) -> !>(addresses[0]),
                mem::transmute::<*const (), fn()>(addresses[1]),
            )
        };
        run(argument)
    }
}
