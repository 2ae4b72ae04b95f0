//! Directories and parts of files as capabilities.

use skerry::fs::{self, Access, DirCap, File, Loan};
use skerry::io::SeekFrom;
use skerry::prelude::*;
use skerry::process::{self, Worker};
use skerry::time::{Duration, sleep};

use super::{direct, in_scratch, names_in, on_each_medium, update};
use crate::puppet::group;

crate::tests![
    a_directory_is_lent_to_another_group_and_taken_back,
    a_loan_ends_with_its_lender,
    nothing_leads_out_of_a_lent_directory,
    a_read_only_loan_changes_nothing,
    taking_back_ends_all_that_stems_from_a_loan,
    taking_back_revokes_mappable_extents,
    a_lent_range_is_all_that_its_holder_reaches,
];

#[skerry::protocol]
trait Neighbour {
    /// Opens a file in a directory that it is lent, and keeps it open.
    fn open(&mut self, directory: DirCap, path: &str) -> Result<()>;
    fn first_byte(&mut self) -> Result<u8>;
    fn lend(&mut self, path: &str) -> Result<DirCap>;
}

#[derive(Default)]
struct Holdings {
    file: Option<File>,
    loan: Option<Loan>,
}

impl Neighbour for Holdings {
    fn open(&mut self, directory: DirCap, path: &str) -> Result<()> {
        self.file = Some(directory.open(path, File::options().read(true))?);
        Ok(())
    }

    fn first_byte(&mut self) -> Result<u8> {
        let mut byte = [0];
        self.file.as_mut().ok_or(Error::NotFound)?.read_at(0, &mut byte).map(|_| byte[0])
    }

    fn lend(&mut self, path: &str) -> Result<DirCap> {
        let (directory, loan) = fs::lend(path, Access::ReadOnly)?;
        self.loan = Some(loan);
        Ok(directory)
    }
}

pub fn run_neighbour<T>() -> Result<T> {
    process::serve_parent(NeighbourClient::serve(Holdings::default())?)
}

fn neighbour() -> Result<Worker<NeighbourClient>> {
    crate::this_program(&["--neighbour"]).group(group(2)).spawn_worker()
}

fn read(directory: &DirCap, path: &str) -> Result<String> {
    let mut text = String::new();
    directory.open(path, File::options().read(true))?.read_to_string(&mut text)?;
    Ok(text)
}

fn populate() -> Result<()> {
    fs::create_dir_all("lent/inner")?;
    fs::write("secret", "outside")?;
    fs::write("lent/inner/f", "inside")
}

fn a_directory_is_lent_to_another_group_and_taken_back() -> Result<()> {
    on_each_medium(|| {
        populate()?;
        let (neighbour, (lent, loan)) = (neighbour()?, fs::lend("lent", Access::ReadOnly)?);
        neighbour.open(&lent, "inner/f")?;
        assert_eq!(neighbour.first_byte(), Ok(b'i'));
        loan.take_back();
        assert_eq!(neighbour.first_byte(), Err(Error::REVOKED));
        assert_eq!(neighbour.open(&lent, "inner/f"), Err(Error::REVOKED));
        Ok(())
    })
}

fn a_loan_ends_with_its_lender() -> Result<()> {
    in_scratch("/tmp", || {
        populate()?;
        let neighbour = neighbour()?;
        let mut file =
            direct(neighbour.lend("lent")?.open("inner/f", File::options().read(true))?)?;
        assert_eq!(file.read_at(0, &mut [0]), Ok(1));
        drop(neighbour);
        // The service hears of the lender's end by a notice, which this cannot wait for.
        let is_gone = |_| {
            sleep(Duration::from_millis(10));
            file.read_at(0, &mut [0]) == Err(Error::REVOKED)
        };
        assert!((0..6000).any(is_gone));
        Ok(())
    })
}

fn nothing_leads_out_of_a_lent_directory() -> Result<()> {
    on_each_medium(|| {
        populate()?;
        let (lent, _loan) = fs::lend("lent", Access::ReadWrite)?;
        lent.symlink("../secret", "relative")?;
        lent.symlink(&fs::canonicalize("secret")?, "absolute")?;
        lent.symlink("/inner", "rooted")?;
        for path in ["../secret", "inner/../../secret", "relative", "absolute"] {
            assert_eq!(read(&lent, path), Err(Error::NotFound), "{path}");
        }
        assert_eq!(read(&lent, "../rooted/f")?, "inside");
        lent.rename("inner/f", "../g")?;
        assert_eq!(fs::read_to_string("lent/g")?, "inside");
        Ok(())
    })
}

fn a_read_only_loan_changes_nothing() -> Result<()> {
    on_each_medium(|| {
        populate()?;
        let (lent, _loan) = fs::lend("lent", Access::ReadOnly)?;
        let file = lent.open("inner/f", File::options().read(true))?;
        for outcome in [
            lent.open("inner/f", File::options().write(true)).map(drop),
            lent.open("new", File::options().read(true).create(true)).map(drop),
            lent.create_dir("new"),
            lent.symlink("inner", "new"),
            lent.remove_file("inner/f"),
            lent.remove_dir("inner"),
            lent.rename("inner", "new"),
            lent.lend("inner", Access::ReadWrite).map(drop),
            file.set_permissions(0),
        ] {
            assert_eq!(outcome, Err(Error::ReadOnly));
        }
        assert_eq!(file.lend(0..1, Access::ReadWrite).err(), Some(Error::NotWritable));
        assert_eq!(names_in(lent.read_dir("/")?)?, ["inner"]);
        Ok(())
    })
}

fn taking_back_ends_all_that_stems_from_a_loan() -> Result<()> {
    on_each_medium(|| {
        populate()?;
        let (lent, loan) = fs::lend("lent", Access::ReadWrite)?;
        let (sibling, _kept) = fs::lend("lent", Access::ReadOnly)?;
        let (lent_on, _further) = lent.lend("inner", Access::ReadWrite)?;
        let mut file = direct(lent_on.open("f", File::options().read(true).append(true))?)?;
        let mut shared = File::from_session(file.share()?);
        file.read_at(0, &mut [0])?;
        shared.write_all(b", and more")?;

        loan.take_back();
        assert_eq!(file.read_at(0, &mut [0]), Err(Error::REVOKED));
        assert_eq!(shared.write(b"too late"), Err(Error::REVOKED));
        assert_eq!(lent.metadata("/").err(), Some(Error::REVOKED));
        assert_eq!(read(&lent_on, "f"), Err(Error::REVOKED));
        assert_eq!(read(&sibling, "inner/f")?, "inside, and more");
        Ok(())
    })
}

fn taking_back_revokes_mappable_extents() -> Result<()> {
    in_scratch("/tmp", || {
        populate()?;
        let (lent, loan) = fs::lend("lent", Access::ReadOnly)?;
        let mut file = lent.open("inner/f", File::options().read(true))?;
        let extent = file.extent(0)?.ok_or(Error::NotFound)?;
        extent.memory.read(0, &mut [0])?;
        loan.take_back();
        assert_eq!(extent.memory.read(0, &mut [0]), Err(Error::REVOKED));
        Ok(())
    })
}

fn a_lent_range_is_all_that_its_holder_reaches() -> Result<()> {
    on_each_medium(|| {
        fs::write("f", "0123456789")?;
        let (session, loan) = update("f")?.lend(2..7, Access::ReadWrite)?;
        let (mut part, mut text) = (File::from_session(session), String::new());
        part.read_to_string(&mut text)?;
        assert_eq!((text.as_str(), part.metadata()?.len()), ("23456", 5));
        part.seek(SeekFrom::End(-2))?;
        assert_eq!(part.write(b"abcd"), Ok(2));
        assert_eq!(part.write(b"cd"), Err(Error::FileTooLarge));
        assert_eq!(part.set_len(0), Err(Error::PermissionDenied));
        assert!(part.extent(0)?.is_none() && part.lend(3..6, Access::ReadOnly).is_err());

        let (session, _further) = part.lend(2..4, Access::ReadOnly)?;
        let (mut smaller, mut bytes) = (File::from_session(session), [0; 9]);
        assert_eq!((smaller.read_at(0, &mut bytes)?, &bytes[..2]), (2, &b"4a"[..]));
        assert_eq!(smaller.write(b"x"), Err(Error::NotWritable));

        loan.take_back();
        assert_eq!(part.write_at(0, b"x"), Err(Error::REVOKED));
        assert_eq!(smaller.read_at(0, &mut bytes), Err(Error::REVOKED));
        assert_eq!(fs::read_to_string("f")?, "01234ab789");
        Ok(())
    })
}
