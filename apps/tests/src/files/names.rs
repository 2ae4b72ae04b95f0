//! Paths, links and mounts.

use skerry::env;
use skerry::fs::{self, File};
use skerry::prelude::*;

use super::{in_scratch, names_in, on_each_medium};

crate::tests![
    mistakes_get_the_errors_of_posix,
    links_lead_to_the_same_file,
    a_long_listing_is_complete,
    two_of_the_longest_paths_fit_a_request,
    dots_and_links_cross_mounts_and_names_do_not,
];

fn mistakes_get_the_errors_of_posix() -> Result<()> {
    on_each_medium(|| {
        fs::create_dir_all("d/e")?;
        fs::write("f", "")?;
        fs::symlink("loop", "loop")?;
        for (outcome, error) in [
            (fs::read("missing").map(drop), Error::NotFound),
            (fs::read("").map(drop), Error::NotFound),
            (fs::read("missing/../f").map(drop), Error::NotFound),
            (fs::read("f/x").map(drop), Error::NotADirectory),
            (fs::read("f/").map(drop), Error::NotADirectory),
            (fs::read("f/../f").map(drop), Error::NotADirectory),
            (fs::read("loop").map(drop), Error::SymlinkLoop),
            (fs::read_dir("f").map(drop), Error::NotADirectory),
            (fs::read_link("f").map(drop), Error::InvalidInput),
            (fs::write("d", ""), Error::IsADirectory),
            (fs::write(&"n".repeat(256), ""), Error::NameTooLong),
            (fs::write(&"d/".repeat(3000), ""), Error::NameTooLong),
            (fs::create_dir("f"), Error::AlreadyExists),
            (fs::create_dir_all("f/x"), Error::NotADirectory),
            (fs::remove_file("d"), Error::IsADirectory),
            (fs::remove_dir("d"), Error::DirectoryNotEmpty),
            (fs::remove_dir("d/e/."), Error::InvalidInput),
            (fs::rename("d", "d/e/x"), Error::InvalidInput),
            (fs::rename("d", "f"), Error::NotADirectory),
            (fs::rename("f", "d"), Error::IsADirectory),
            (fs::hard_link("d", "g"), Error::PermissionDenied),
            (fs::copy("f", "./f").map(drop), Error::InvalidInput),
        ] {
            assert_eq!(outcome, Err(error));
        }
        Ok(())
    })
}

fn links_lead_to_the_same_file() -> Result<()> {
    on_each_medium(|| {
        fs::create_dir_all("d/e")?;
        fs::symlink("d/e", "short")?;
        fs::symlink("../made", "short/dangling")?;
        fs::write("short/dangling", "text")?;
        fs::hard_link("short/../made", "hard")?;
        fs::rename("d/made", "short/moved é")?;
        assert_eq!(fs::read_to_string("hard")?, "text");
        assert!(fs::metadata("hard")?.is_same_file(&fs::metadata("d/e/moved é")?));
        assert_eq!(fs::metadata("hard")?.links(), 2);
        assert_eq!(fs::read_link("short/dangling")?, "../made");
        assert_eq!(fs::canonicalize("short/.")?, env::current_dir() + "/d/e");
        assert!(fs::symlink_metadata("short")?.is_symlink() && fs::metadata("short")?.is_dir());
        fs::remove_dir_all("short")?;
        assert_eq!(names_in(fs::read_dir("d/e")?)?, ["dangling", "moved é"]);
        Ok(())
    })
}

fn a_long_listing_is_complete() -> Result<()> {
    on_each_medium(|| {
        let name = |number: usize| format!("{number:04}{}", "x".repeat(number % 250));
        (0..600).try_for_each(|number| File::create(&name(number)).map(drop))?;
        assert!(names_in(fs::read_dir(".")?)?.into_iter().eq((0..600).map(name)));
        Ok(())
    })
}

fn two_of_the_longest_paths_fit_a_request() -> Result<()> {
    in_scratch("/tmp", || {
        let directory = format!("{}/", "d".repeat(200)).repeat(9);
        fs::create_dir_all(&directory)?;
        let [from, to] =
            ["a", "b"].map(|letter| format!("/tmp/scratch/{directory}{}", letter.repeat(178)));
        assert_eq!(from.len(), 2000);
        fs::symlink(&to, &from)?;
        fs::rename(&from, &to)?;
        assert_eq!(fs::read_link(&to)?, to);
        Ok(())
    })
}

fn dots_and_links_cross_mounts_and_names_do_not() -> Result<()> {
    in_scratch("/data", || {
        fs::write("/tmp/far", "far")?;
        fs::write("near", "near")?;
        fs::symlink("/tmp/far", "absolute")?;
        fs::symlink("../data/scratch", "/tmp/back")?;
        assert_eq!(fs::read_to_string("absolute")?, "far");
        assert_eq!(fs::read_to_string("../../tmp/back/near")?, "near");
        assert_eq!(fs::canonicalize("/data/..")?, "/");
        assert!(names_in(fs::read_dir("/")?)?.contains(&"data".into()));
        assert!(!fs::metadata("/")?.is_same_file(&fs::metadata("/data")?));

        assert_eq!(fs::rename("near", "/tmp/near"), Err(Error::CrossesDevices));
        assert_eq!(fs::hard_link("/tmp/far", "far"), Err(Error::CrossesDevices));
        assert_eq!(fs::remove_dir("/data"), Err(Error::Busy));
        fs::rename("near", "/tmp/back/renamed")?;
        assert_eq!(fs::read_to_string("renamed")?, "near");
        ["/tmp/far", "/tmp/back"].into_iter().try_for_each(fs::remove_file)
    })
}
