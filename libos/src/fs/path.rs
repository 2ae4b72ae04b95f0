//! Following `..` and symbolic links, which only a client can do: they may cross its mounts.
//!
//! A *settled* path is absolute, has no `.`, `..` or repeated slash, and leads through no symbolic
//! link. The root is the empty string, so that a name is always added as a slash and the name.

use alloc::format;
use alloc::string::String;

use crate::{Error, Result};

/// The most symbolic links that one path leads through.
const MAX_LINKS: usize = 40;

/// Whether a symbolic link at the very end of a path stands for its target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Follow {
    Yes,
    No,
}

/// The length of the part of a path that names a symbolic link, and the link's target.
pub type Link = (usize, String);

/// Whether `path` has no `.`, `..` or repeated slash.
#[inline]
pub fn is_plain(path: &str) -> bool {
    let (path, mut previous) = (path.strip_prefix('/').unwrap_or(path), b'/');
    let has_no_hidden_name = path.bytes().all(|byte| {
        // The two characters are neighbours.
        core::mem::replace(&mut previous, byte) != b'/' || byte | 1 != b'/'
    });
    has_no_hidden_name || path.split_terminator('/').all(|name| !matches!(name, "" | "." | ".."))
}

pub fn parent(settled: &str) -> &str {
    &settled[..settled.rfind('/').unwrap_or(0)]
}

/// An absolute, plain `path` with its first link replaced, if the result is plain too. It is settled
/// unless it leads through another.
pub fn beyond(path: &str, (end, target): Link, follow: Follow) -> Option<String> {
    let (link, below) = path.split_at_checked(end)?;
    let is_followed = follow == Follow::Yes || below.len() > 1;
    (is_followed && is_plain(&target) && !target.ends_with('/')).then(|| {
        let directory = if target.starts_with('/') { "" } else { &path[..=parent(link).len()] };
        [directory, &target, below].concat()
    })
}

/// Settles `path`, starting from the settled directory `start`. The last name need not exist, and
/// is followed by a slash if the path demands a directory.
///
/// `first_link` is [`Files::first_link`](super::protocol::Files::first_link) for an absolute path.
pub fn settle(
    start: &str,
    path: &str,
    follow: Follow,
    first_link: &dyn Fn(&str) -> Result<Option<Link>>,
) -> Result<String> {
    let mut settled = String::from(if path.starts_with('/') { "" } else { start });
    let (mut rest, mut links) = (String::from(path), 0);
    loop {
        // Add the names up to the next `..`, and see whether there is a link among them.
        let (known, mut after, mut goes_up) = (settled.len(), &*rest, false);
        while !after.is_empty() && !goes_up {
            let (name, next) = after.split_once('/').unwrap_or((after, ""));
            (after, goes_up) = (next, name == "..");
            if !matches!(name, "" | "." | "..") {
                settled.extend(["/", name]);
            }
        }
        let ends_in_dot = rest == "." || rest.ends_with("/.");
        let is_entered = goes_up || ends_in_dot;
        let slash = if is_entered || rest.ends_with('/') { "/" } else { "" };
        let examined =
            if is_entered || follow == Follow::Yes { &settled } else { parent(&settled) };
        let link = match examined.len() > known {
            true => first_link(&format!("{examined}{}", if is_entered { "/" } else { "" })),
            false => Ok(None),
        };

        match link {
            Ok(Some((end, target))) => {
                links += 1;
                let (link, below) = settled.split_at_checked(end).ok_or(Error::InvalidData)?;
                let tail = match (goes_up, ends_in_dot) {
                    (true, _) => format!("/../{after}"),
                    (false, true) => "/.".into(),
                    (false, false) => slash.into(),
                };
                let kept = if target.starts_with('/') { 0 } else { parent(link).len() };
                rest = format!("{target}{below}{tail}");
                settled.truncate(kept);
            }
            Ok(None) if goes_up => {
                settled.truncate(parent(&settled).len());
                rest = if after.is_empty() { ".".into() } else { after.into() };
            }
            Ok(None) => return Ok(settled + slash),
            Err(Error::NotFound) if !is_entered => return Ok(settled + slash),
            Err(error) => return Err(error),
        }
        if links > MAX_LINKS {
            return Err(Error::SymlinkLoop);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settled(path: &str, follow: Follow) -> Result<String> {
        let first_link = |path: &str| {
            let ends = path.match_indices('/').map(|(end, _)| end).skip(1).chain([path.len()]);
            for end in ends.filter(|&end| !path[..end].ends_with('/')) {
                let target = match &path[..end] {
                    "/home" | "/home/me" | "/usr" | "/usr/lib" => continue,
                    "/usr/file" if end == path.len() => continue,
                    "/usr/file" => return Err(Error::NotADirectory),
                    "/home/me/lib" => "../../usr/lib",
                    "/home/me/absolute" => "/usr/file",
                    "/home/me/dangling" => "new",
                    "/home/me/loop" => "./loop",
                    _ => return Err(Error::NotFound),
                };
                return Ok(Some((end, target.into())));
            }
            Ok(None)
        };
        settle("/home/me", path, follow, &first_link)
    }

    #[test]
    fn dots_and_links_mean_what_they_do_in_posix() {
        for (path, followed, unfollowed) in [
            (".", "/home/me/", "/home/me/"),
            ("../../../..", "/", "/"),
            ("//usr/./lib//", "/usr/lib/", "/usr/lib/"),
            ("lib", "/usr/lib", "/home/me/lib"),
            ("lib/", "/usr/lib/", "/home/me/lib/"),
            ("lib/.", "/usr/lib/", "/usr/lib/"),
            ("lib/../file", "/usr/file", "/usr/file"),
            ("lib/new", "/usr/lib/new", "/usr/lib/new"),
            ("../me/absolute", "/usr/file", "/home/me/absolute"),
            ("dangling", "/home/me/new", "/home/me/dangling"),
        ] {
            assert_eq!(settled(path, Follow::Yes).as_deref(), Ok(followed), "{path}");
            assert_eq!(settled(path, Follow::No).as_deref(), Ok(unfollowed), "{path}");
        }
    }

    #[test]
    fn only_a_followed_link_with_a_plain_target_is_simply_replaced() {
        let beyond = |path, target: &str, follow| beyond(path, (6, target.into()), follow);
        assert_eq!(beyond("/bin/a", "b", Follow::Yes).as_deref(), Some("/bin/b"));
        assert_eq!(beyond("/bin/a/c", "/é/b", Follow::No).as_deref(), Some("/é/b/c"));
        assert_eq!(beyond("/bin/a/", "b", Follow::No), None);
        assert_eq!(
            ["../b", "b/", "/"].map(|it| beyond("/bin/a", it, Follow::Yes)),
            [None, None, None]
        );
    }

    #[test]
    fn what_is_entered_has_to_be_a_directory() {
        assert_eq!(settled("missing/../lib", Follow::No), Err(Error::NotFound));
        assert_eq!(settled("absolute/..", Follow::No), Err(Error::NotADirectory));
        assert_eq!(settled("loop", Follow::Yes), Err(Error::SymlinkLoop));
    }

    #[test]
    fn only_paths_without_dots_or_double_slashes_are_plain() {
        assert!(["/", "a", "/a/b.c/", "a./b", "/.git/..a/"].into_iter().all(is_plain));
        assert!(![".", "//a", "a//", "a/..", "/./a"].into_iter().any(is_plain));
    }
}
