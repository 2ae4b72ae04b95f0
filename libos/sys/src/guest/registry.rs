//! The tests of a binary. The linker gathers them in one section.

use core::slice;

/// A test's path, and the test, which returns its exit status.
pub type Test = (&'static str, fn() -> u8);

/// Adds an `Option<Test>` to the binary's tests.
#[macro_export]
macro_rules! register_test {
    ($test:expr) => {
        const _: () = {
            #[allow(unsafe_code)]
            #[unsafe(link_section = "skerry_tests")]
            #[used]
            static TEST: Option<$crate::guest::registry::Test> = $test;
        };
    };
}

/// The binary has to register something, if only `None`, or it does not link.
#[inline]
pub fn tests() -> impl Iterator<Item = Test> {
    unsafe extern "C" {
        static __start_skerry_tests: u8;
        static __stop_skerry_tests: u8;
    }
    let (start, end) = (&raw const __start_skerry_tests, &raw const __stop_skerry_tests);
    let count = (end.addr() - start.addr()) / size_of::<Option<Test>>();
    // SAFETY: the linker puts the two symbols around the section, which only `register_test` fills.
    unsafe { slice::from_raw_parts(start.cast::<Option<Test>>(), count) }.iter().flatten().copied()
}
