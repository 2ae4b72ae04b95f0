//! A state folder: `nvm.img`, `chip.bin`, and a lock that admits one user at a time.

use std::cell::Cell;
use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::sparse::Sparse;
use super::{Controller, entropy};
use crate::{
    CHIP_BYTES, Error, Media, Medium, Plan, PlanError, Registers, Result, Salvaged, image_bytes,
};

const MEDIA: [Medium; 2] = [Medium::Image, Medium::Chip];

/// Why a state folder cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("state folder {}: {cause}", path.display())]
pub struct FolderError {
    path: PathBuf,
    cause: Cause,
}

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error("it is in use by a running system or another command")]
    InUse,
    #[error("it holds no NVM yet; a boot makes one")]
    Empty,
    #[error("chip.bin is missing, and nvm.img cannot be read without the keys in it")]
    MissingChip,
    #[error("nvm.img is missing, though chip.bin is there")]
    MissingImage,
    #[error("{0}{advice}", advice = advice(*.0))]
    Refused(#[from] Error),
    #[error(transparent)]
    Plan(#[from] PlanError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

fn advice(error: Error) -> &'static str {
    if error.is_salvageable() {
        ". Nothing was changed. Put the right file back, \
         or keep what can be read with the launcher's `nvm salvage`"
    } else {
        ""
    }
}

/// A state folder that nobody else uses for as long as this value lives.
pub struct Folder {
    path: PathBuf,
    lock: File,
    durable: bool,
}

impl Folder {
    /// Locks a folder for a boot, and makes the folder if there is none.
    pub fn create(path: &Path) -> Result<Self, FolderError> {
        let lock = || {
            fs::create_dir_all(path)?;
            let lock = File::options().create(true).append(true).open(path.join("lock"))?;
            match lock.try_lock() {
                Ok(()) => Ok(Self { path: path.into(), lock, durable: true }),
                Err(TryLockError::WouldBlock) => Err(Cause::InUse),
                Err(TryLockError::Error(error)) => Err(error.into()),
            }
        };
        lock().map_err(|cause| FolderError { path: path.into(), cause })
    }

    /// Locks a folder in which a system has run.
    pub fn open(path: &Path) -> Result<Self, FolderError> {
        if !MEDIA.iter().any(|medium| path.join(medium.file_name()).exists()) {
            return Err(FolderError { path: path.into(), cause: Cause::Empty });
        }
        Self::create(path)
    }

    /// Never waits for the host's disk from now on. For a folder that will be discarded.
    pub fn disposable(self) -> Self {
        Self { durable: false, ..self }
    }

    /// A file that keeps the folder locked for as long as it is open, in any process.
    pub fn share_lock(&self) -> io::Result<File> {
        self.lock.try_clone()
    }

    pub fn file(&self, medium: Medium) -> PathBuf {
        self.path.join(medium.file_name())
    }

    /// Makes the NVM fit `plan`. It is formatted only if neither file exists.
    pub fn prepare(&self, plan: &Plan) -> Result<Registers, FolderError> {
        self.attempt(|| {
            let mut files = match self.files(true) {
                Err(Cause::Empty) => self.format()?,
                files => files?,
            };
            let current = files.run(|files| crate::inspect(files))?;
            let planned = current.planned(plan)?;
            if planned != current {
                files.run(|files| files.extend(image_bytes(planned.bytes())))?;
                // The new length must be on the disk before a register depends on it.
                self.flush(&files.files)?;
                files.run(|files| crate::configure(files, &planned))?;
                self.flush(&files.files)?;
            }
            Ok(planned)
        })
    }

    /// Checks the files as a boot does, and changes nothing.
    pub fn inspect(&self) -> Result<Registers, FolderError> {
        self.attempt(|| self.files(false)?.run(|files| crate::inspect(files)))
    }

    /// Boots a controller over the files. Shut it down and then [`sync`](Self::sync).
    pub fn boot(&self) -> Result<Controller<Files>, FolderError> {
        self.inspect()?;
        self.attempt(|| Ok(super::boot(self.files(true)?)?))
    }

    /// Boots a controller whose stores, those of recovery included, never reach the files.
    pub fn boot_read_only(&self) -> Result<Controller<Files>, FolderError> {
        self.attempt(|| Ok(super::boot(self.files(false)?)?))
    }

    /// See [`salvage`](crate::salvage()).
    pub fn salvage(&self, progress: impl FnMut(u64, u64)) -> Result<Salvaged, FolderError> {
        self.attempt(|| {
            let mut files = self.files(true)?;
            let salvaged =
                files.run(|it| crate::salvage(it, entropy(), Files::extend, progress))?;
            self.flush(&files.files)?;
            Ok(salvaged)
        })
    }

    /// Returns once both files are on the host's disk.
    pub fn sync(&self) -> Result<(), FolderError> {
        self.attempt(|| Ok(self.flush(&self.files(true)?.files)?))
    }

    fn flush(&self, files: &[File]) -> io::Result<()> {
        files.iter().filter(|_| self.durable).try_for_each(File::sync_all)
    }

    fn attempt<T>(&self, work: impl FnOnce() -> Result<T, Cause>) -> Result<T, FolderError> {
        work().map_err(|cause| FolderError { path: self.path.clone(), cause })
    }

    /// Where a file is while it is being made.
    fn draft(&self, medium: Medium) -> PathBuf {
        self.file(medium).with_added_extension("new")
    }

    fn files(&self, writable: bool) -> Result<Files, Cause> {
        let [image, chip] = MEDIA.map(|medium| self.file(medium));
        match (image.try_exists()?, chip.try_exists()?) {
            (true, true) => {}
            // Formatting was cut short between its two renames.
            (true, false) if self.draft(Medium::Chip).exists() => {
                fs::rename(self.draft(Medium::Chip), &chip)?;
            }
            (true, false) => return Err(Cause::MissingChip),
            (false, true) => return Err(Cause::MissingImage),
            (false, false) => return Err(Cause::Empty),
        }
        let open = |path| File::options().read(true).write(writable).open(path);
        Ok(Files::new([open(image)?, open(chip)?], writable)?)
    }

    fn format(&self) -> Result<Files, Cause> {
        let create = |medium, bytes| {
            let mut options = File::options();
            options.read(true).write(true).create(true).truncate(true).mode(0o600);
            let file = options.open(self.draft(medium))?;
            file.set_len(bytes).map(|()| file)
        };
        let drafts = [create(Medium::Image, image_bytes(0))?, create(Medium::Chip, CHIP_BYTES)?];
        let mut files = Files::new(drafts, true)?;
        files.run(|files| crate::format(files, entropy()))?;
        self.flush(&files.files)?;
        for medium in MEDIA {
            fs::rename(self.draft(medium), self.file(medium))?;
        }
        self.flush(&[File::open(&self.path)?])?;
        Ok(files)
    }
}

/// The two files of a state folder, as media.
pub struct Files {
    /// By [`Medium`].
    files: [File; 2],
    sizes: [u64; 2],
    /// Takes the stores if the files are read-only.
    overlay: Option<[Sparse; 2]>,
    /// What lies behind the last [`Error::Offline`].
    failure: Cell<Option<io::Error>>,
}

impl Files {
    fn new(files: [File; 2], writable: bool) -> io::Result<Self> {
        let sizes = [files[0].metadata()?.len(), files[1].metadata()?.len()];
        let overlay = (!writable).then(Default::default);
        Ok(Self { files, sizes, overlay, failure: Cell::new(None) })
    }

    fn run<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T, Cause> {
        work(self).map_err(|error| self.failure.take().map_or(error.into(), Cause::Io))
    }

    fn checked(failure: &Cell<Option<io::Error>>, result: io::Result<()>) -> Result<()> {
        result.map_err(|error| {
            failure.set(Some(error));
            Error::Offline
        })
    }

    fn extend(&mut self, bytes: u64) -> Result<()> {
        let (image, size) = (&self.files[0], &mut self.sizes[0]);
        if *size < bytes {
            Self::checked(&self.failure, image.set_len(bytes))?;
            *size = bytes;
        }
        Ok(())
    }
}

impl Media for Files {
    fn size(&self, medium: Medium) -> u64 {
        self.sizes[medium as usize]
    }

    fn load(&self, medium: Medium, offset: u64, bytes: &mut [u8]) -> Result<()> {
        let file = &self.files[medium as usize];
        let read = |at, bytes: &mut _| Self::checked(&self.failure, file.read_exact_at(bytes, at));
        match &self.overlay {
            Some(overlay) => overlay[medium as usize].load(offset, bytes, read),
            None => read(offset, bytes),
        }
    }

    fn store(&mut self, medium: Medium, offset: u64, bytes: &[u8]) -> Result<()> {
        let file = &self.files[medium as usize];
        let read = |at, bytes: &mut _| Self::checked(&self.failure, file.read_exact_at(bytes, at));
        match &mut self.overlay {
            Some(overlay) => overlay[medium as usize].store(offset, bytes, read),
            None => Self::checked(&self.failure, file.write_all_at(bytes, offset)),
        }
    }
}
