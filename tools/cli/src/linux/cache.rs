//! `/etc/ld.so.cache`, in which glibc's loader looks up where a library is.

use std::cmp::Ordering;
use std::ffi::CStr;

pub const PATH: &str = "/etc/ld.so.cache";

const MAGIC: &[u8] = b"glibc-ld.so.cache1.1";
const HEADER_BYTES: usize = 48;
const ENTRY_BYTES: usize = 24;
const LITTLE_ENDIAN: u32 = 2;
/// An ELF library for glibc on x86-64.
const KIND: u32 = 0x0303;

/// The paths that `cache` has for `name`, but for those that need a newer processor.
pub fn look_up<'a>(cache: &'a [u8], name: &str) -> Vec<&'a str> {
    // An older form of the same table may come first.
    let start = cache.windows(MAGIC.len()).position(|bytes| bytes == MAGIC);
    let cache = &cache[start.unwrap_or(cache.len())..];
    let word = |at: usize| Some(u32::from_le_bytes(*cache.get(at..)?.first_chunk()?));
    let text =
        |at| CStr::from_bytes_until_nul(cache.get(word(at)? as usize..)?).ok()?.to_str().ok();
    let entries = (HEADER_BYTES..cache.len())
        .step_by(ENTRY_BYTES)
        .take(word(MAGIC.len()).unwrap_or(0) as usize);
    let is_wanted = |&at: &usize| {
        [0, 16, 20].map(|it| word(at + it)) == [KIND, 0, 0].map(Some) && text(at + 4) == Some(name)
    };
    entries.filter(is_wanted).filter_map(|at| text(at + 8)).collect()
}

/// The loader's order: digits count as numbers, and come after all else.
fn compare(mut a: &[u8], mut b: &[u8]) -> Ordering {
    let next = |text: &mut &[u8]| {
        let digits = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let token = text.split_off(..digits.max(1))?;
        let number = token.iter().fold(0_u64, |sum, byte| {
            sum.wrapping_mul(10).wrapping_add(u64::from(byte.wrapping_sub(b'0')))
        });
        Some(if digits > 0 { (true, number) } else { (false, token[0].into()) })
    };
    std::iter::from_fn(|| next(&mut a)).cmp(std::iter::from_fn(|| next(&mut b)))
}

/// A cache of libraries that are all in `folder`.
pub fn build(mut names: Vec<&str>, folder: &str) -> Vec<u8> {
    names.sort_by(|a, b| compare(b.as_bytes(), a.as_bytes()));
    let (mut entries, mut strings) = (Vec::new(), Vec::new());
    for name in &names {
        let path = HEADER_BYTES + names.len() * ENTRY_BYTES + strings.len();
        entries.extend([KIND, (path + folder.len() + 1) as u32, path as u32, 0, 0, 0]);
        strings.extend(format!("{folder}/{name}\0").bytes());
    }
    let header = [names.len() as u32, strings.len() as u32, LITTLE_ENDIAN, 0, 0, 0, 0];
    let words = header.into_iter().chain(entries).flat_map(u32::to_le_bytes);
    MAGIC.iter().copied().chain(words).chain(strings).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cache_is_in_the_loaders_order_and_can_be_read() {
        let cache = build(vec!["liba.so.9", "libz.so", "liba.so.10", "lib2.so"], "/lib");
        let paths = String::from_utf8_lossy(&cache[HEADER_BYTES + 4 * ENTRY_BYTES..]);
        assert_eq!(paths, "/lib/lib2.so\0/lib/libz.so\0/lib/liba.so.10\0/lib/liba.so.9\0");
        assert_eq!(look_up(&cache, "liba.so.9"), ["/lib/liba.so.9"]);
        assert!((0..cache.len()).all(|len| look_up(&cache[..len], "liba.so.9").is_empty()));
    }
}
