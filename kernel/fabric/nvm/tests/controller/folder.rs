//! State folders on the host's disk.

use std::fs;

use skerry_nvm::host::{Folder, FolderError};
use tempfile::TempDir;

use crate::*;

const PLAN: Plan = Plan {
    bytes: MIB,
    persist: PersistLevel::One,
    regions: &[Region { name: "data", area: Area::Persistent, bytes: MIB }],
};

/// A folder whose system crashed after one write.
fn used_folder() -> (TempDir, Folder) {
    let directory = TempDir::new().unwrap();
    let folder = Folder::create(directory.path()).unwrap();
    folder.prepare(&PLAN).unwrap();
    folder.boot().unwrap().write(Address(0), b"kept").unwrap();
    (directory, folder)
}

#[track_caller]
fn assert_refused<T>(result: Result<T, FolderError>, cause: &str) {
    let message = result.err().expect("it is refused").to_string();
    assert!(message.contains(cause), "{message}");
}

#[test]
fn a_read_only_boot_recovers_without_changing_the_files() {
    let (_directory, folder) = used_folder();
    let files = || MEDIA.map(|medium| fs::read(folder.file(medium)).unwrap());
    let before = files();
    let (mut nvm, mut bytes) = (folder.boot_read_only().unwrap(), [0; 4]);
    nvm.read(Address(0), &mut bytes).unwrap();
    assert!(nvm.recovery().is_some() && bytes == *b"kept" && files() == before);
}

#[test]
fn a_folder_has_one_user_at_a_time() {
    let (directory, folder) = used_folder();
    assert_refused(Folder::open(directory.path()), "in use");
    drop(folder);
    Folder::open(directory.path()).unwrap();
}

#[test]
fn a_missing_file_is_not_made_anew() {
    for medium in MEDIA {
        let (_directory, folder) = used_folder();
        fs::remove_file(folder.file(medium)).unwrap();
        assert_refused(folder.prepare(&PLAN), &format!("{medium} is missing"));
        assert!(!folder.file(medium).exists());
    }
}

#[test]
fn a_format_that_was_cut_short_between_its_renames_is_finished() {
    let (directory, folder) = used_folder();
    fs::rename(folder.file(Medium::Chip), directory.path().join("chip.bin.new")).unwrap();
    assert!(folder.prepare(&PLAN).unwrap().needs_recovery());
}

#[test]
fn opening_makes_nothing() {
    let directory = TempDir::new().unwrap();
    assert_refused(Folder::open(&directory.path().join("typo")), "holds no NVM");
    assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 0);
}
