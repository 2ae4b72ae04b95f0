//! Handles, and what can be done through them.

use core::ops::Range;

use super::protocol::{BUFFER_BYTES, INLINE_BYTES, Part};
use super::{Cep, Fault, HandleId, Metadata, Party, Permissions};
use crate::cap::MemCap;
use crate::{Error, Result};

/// A capability in a client's table. Offsets count from the capability's first byte.
///
/// Dropping it is the paper's `CInvalidate`: that frees its place in the table and closes its
/// window, but revokes nothing else. Its children become its parent's.
///
/// ```no_run
/// # use skerry::{cep::*, prelude::*};
/// # fn example(cep: &Cep) -> Result<()> {
/// let memory = cep.allocate(64)?;
/// memory.store(8, b"text")?;
/// let mut text = [0; 4];
/// memory.load(8, &mut text)?;
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Handle {
    cep: Cep,
    id: HandleId,
    owned: bool,
}

impl Drop for Handle {
    fn drop(&mut self) {
        if self.owned {
            // It fails only if the handle or the server has gone already.
            let _ = self.cep.server().invalidate(self.id);
        }
    }
}

impl Handle {
    #[inline]
    pub(super) fn new(cep: Cep, id: HandleId) -> Self {
        Self { cep, id, owned: true }
    }

    /// One that dropping leaves in the table.
    pub(super) fn borrowed(cep: Cep, id: HandleId) -> Self {
        Self { cep, id, owned: false }
    }

    /// The client whose table it is in.
    ///
    /// ```no_run
    /// # use skerry::{cep::Handle, prelude::*};
    /// # fn example(handle: Handle) -> Result<()> {
    /// let sibling = handle.cep().allocate(64)?;
    /// # Ok(()) }
    /// ```
    pub fn cep(&self) -> &Cep {
        &self.cep
    }

    /// Its number in that table.
    ///
    /// ```no_run
    /// # use skerry::{cep::Handle, prelude::*};
    /// # fn example(handle: Handle) -> Result<()> {
    /// println!("{:?}", handle.id());
    /// # Ok(()) }
    /// ```
    pub fn id(&self) -> HandleId {
        self.id
    }

    /// Leaves it in the table, for [`Cep::adopt`] or until the client ends.
    ///
    /// ```no_run
    /// # use skerry::{cep::*, prelude::*};
    /// # fn example(cep: Cep, handle: Handle) -> Result<()> {
    /// let id = handle.into_id();
    /// let again = cep.adopt(id);
    /// # Ok(()) }
    /// ```
    pub fn into_id(mut self) -> HandleId {
        self.owned = false;
        self.id
    }

    /// Its bounds, permissions and seal: `CGetMetaData`. A revoked one gives [`Error::REVOKED`].
    ///
    /// ```no_run
    /// # use skerry::{cep::Handle, prelude::*};
    /// # fn example(handle: Handle) -> Result<()> {
    /// let len = handle.metadata()?.len;
    /// # Ok(()) }
    /// ```
    pub fn metadata(&self) -> Result<Metadata> {
        self.cep.server().metadata(self.id)
    }

    /// Fills `buffer`, of any size, from `offset` on: `CLoad`. A stored capability reads as zeros.
    ///
    /// ```no_run
    /// # use skerry::{cep::Handle, prelude::*};
    /// # fn example(handle: Handle) -> Result<()> {
    /// let mut word = [0; 8];
    /// handle.load(0, &mut word)?;
    /// # Ok(()) }
    /// ```
    #[inline]
    pub fn load(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        if buffer.len() > INLINE_BYTES {
            return self.load_parts(offset, buffer);
        }
        let bytes = self.cep.server().load(self.id, offset, buffer.len() as u16)?;
        if bytes.len() != buffer.len() {
            return Err(Error::InvalidData);
        }
        buffer.copy_from_slice(&bytes);
        Ok(())
    }

    fn load_parts(&self, mut offset: u64, buffer: &mut [u8]) -> Result<()> {
        let ((memory, id), mut left) = (self.cep.buffer()?, buffer.len() as u64);
        for part in buffer.chunks_mut(BUFFER_BYTES) {
            self.cep.server().load_part(self.id, offset, left, *id)?;
            memory.read(0, part)?;
            (offset, left) = (offset + part.len() as u64, left - part.len() as u64);
        }
        Ok(())
    }

    /// Durably writes `bytes`, of any size, and removes the capabilities under them: `CStore`.
    ///
    /// A store within one page of 4 KiB is atomic. Of a longer one, a crash may leave any start.
    ///
    /// ```no_run
    /// # use skerry::{cep::Handle, prelude::*};
    /// # fn example(handle: Handle) -> Result<()> {
    /// handle.store(0, b"durable")?;
    /// # Ok(()) }
    /// ```
    pub fn store(&self, mut offset: u64, bytes: &[u8]) -> Result<()> {
        if bytes.len() <= INLINE_BYTES {
            return self.cep.server().store(self.id, offset, bytes);
        }
        let ((memory, id), mut left) = (self.cep.buffer()?, bytes.len() as u64);
        for part in bytes.chunks(BUFFER_BYTES) {
            memory.write(0, part)?;
            self.cep.server().store_part(self.id, offset, left, *id)?;
            (offset, left) = (offset + part.len() as u64, left - part.len() as u64);
        }
        Ok(())
    }

    /// Stores `new` if the little-endian number at `offset` is `old`. Returns the number it found.
    ///
    /// ```no_run
    /// # use skerry::{cep::*, prelude::*};
    /// # fn example(memory: &Handle) -> Result<()> {
    /// let mut count = 0;
    /// loop {
    ///     match memory.compare_and_swap(0, count, count + 1)? {
    ///         found if found == count => break,
    ///         found => count = found,
    ///     }
    /// }
    /// # Ok(()) }
    /// ```
    pub fn compare_and_swap(&self, offset: u64, old: u64, new: u64) -> Result<u64> {
        self.cep.server().compare_and_swap(self.id, offset, old, new)
    }

    /// A child of the capability in the slot at `offset`: `CLoadC`. An empty slot gives
    /// [`Fault::Untagged`], and one whose capability was revoked gives [`Error::REVOKED`].
    ///
    /// ```no_run
    /// # use skerry::{cep::Handle, prelude::*};
    /// # fn example(handle: Handle, other: Handle) -> Result<()> {
    /// handle.store_cap(16, &other)?;
    /// let child = handle.load_cap(16)?;
    /// # Ok(()) }
    /// ```
    pub fn load_cap(&self, offset: u64) -> Result<Self> {
        self.cep.server().load_cap(self.id, offset).map(|id| self.cep.adopt(id))
    }

    /// Durably puts a child of `stored` in the slot at `offset`: `CStoreC`.
    ///
    /// ```no_run
    /// # use skerry::{cep::*, prelude::*};
    /// # fn example(memory: &Handle, other: &Handle) -> Result<()> {
    /// memory.store_cap(16, other)?;
    /// assert_eq!(memory.load_cap(16)?.metadata()?, other.metadata()?);
    /// # Ok(()) }
    /// ```
    pub fn store_cap(&self, offset: u64, stored: &Self) -> Result<()> {
        self.cep.server().store_cap(self.id, offset, self.cep.own(stored)?)
    }

    /// The first slot from `offset` on that holds a capability, even a revoked one.
    ///
    /// ```no_run
    /// # use skerry::{cep::Handle, prelude::*};
    /// # fn example(handle: Handle) -> Result<()> {
    /// let holds_capabilities = handle.next_tag(0)?.is_some();
    /// # Ok(()) }
    /// ```
    pub fn next_tag(&self, offset: u64) -> Result<Option<u64>> {
        self.cep.server().next_tag(self.id, offset)
    }

    /// A child for `range`, with `permissions`: `CDerive`. It fails if either exceeds this one's.
    ///
    /// ```no_run
    /// # use skerry::{cep::*, prelude::*};
    /// # fn example(memory: &Handle) -> Result<()> {
    /// let header = memory.derive(0..16, Permissions::READ)?;
    /// assert_eq!(header.store(0, &[1]), Err(Fault::Lacks(Permissions::STORE).into()));
    /// # Ok(()) }
    /// ```
    pub fn derive(&self, range: Range<u64>, permissions: Permissions) -> Result<Self> {
        self.cep.server().derive(self.id, Part { range, permissions }).map(|id| self.cep.adopt(id))
    }

    /// A child that allows the same, and is sealed if this one is.
    ///
    /// ```no_run
    /// # use skerry::{cep::Handle, prelude::*};
    /// # fn example(handle: Handle) -> Result<()> {
    /// let copy = handle.copy()?;
    /// copy.revoke()?;
    /// handle.load(0, &mut [0])?;
    /// # Ok(()) }
    /// ```
    pub fn copy(&self) -> Result<Self> {
        self.cep.server().copy(self.id).map(|id| self.cep.adopt(id))
    }

    /// Puts a child in the table of a client that [accepts](Cep::accept) it: `CTransfer`. It needs
    /// `GLOBAL`. The receiver has to be told the number, and [adopts](Cep::adopt) it.
    ///
    /// ```no_run
    /// # use skerry::{cep, cep::Handle, prelude::*};
    /// # fn example(handle: Handle, client: cep::ClientId) -> Result<()> {
    /// let id_to_send = handle.transfer(client)?;
    /// # Ok(()) }
    /// ```
    pub fn transfer(&self, receiver: impl Into<Party>) -> Result<HandleId> {
        self.cep.server().transfer(self.id, receiver.into())
    }

    /// [`derive`](Self::derive) and [`transfer`](Self::transfer) in one call. Returns the derived
    /// handle, which revokes the receiver's. The receiver's is local unless `permissions` has
    /// `GLOBAL`.
    ///
    /// ```no_run
    /// # use skerry::{cep::*, prelude::*};
    /// # fn example(memory: &Handle, receiver: ClientId) -> Result<()> {
    /// let (kept, given) = memory.grant(0..100, Permissions::LOAD, receiver)?;
    /// // Tell the receiver `given`. Later:
    /// kept.revoke()?;
    /// # Ok(()) }
    /// ```
    pub fn grant(
        &self,
        range: Range<u64>,
        permissions: Permissions,
        receiver: impl Into<Party>,
    ) -> Result<(Self, HandleId)> {
        let part = Part { range, permissions };
        let (kept, given) = self.cep.server().grant(self.id, part, receiver.into())?;
        Ok((self.cep.adopt(kept), given))
    }

    /// Revokes it and all that descends from it: `CRevoke`. When this returns, no such handle,
    /// stored capability or window works, nor will after a crash.
    ///
    /// ```no_run
    /// # use skerry::{cep::*, prelude::*};
    /// # fn example(memory: &Handle) -> Result<()> {
    /// let child = memory.copy()?;
    /// memory.revoke()?;
    /// assert_eq!(child.metadata(), Err(Error::REVOKED));
    /// # Ok(()) }
    /// ```
    pub fn revoke(&self) -> Result<()> {
        self.cep.server().revoke(self.id)
    }

    /// Revokes the capability in the slot at `offset`, and so all that was loaded from there. It
    /// needs `LOAD_CAP` and `STORE_CAP`.
    ///
    /// ```no_run
    /// # use skerry::{cep::Handle, prelude::*};
    /// # fn example(handle: Handle) -> Result<()> {
    /// let loaded = handle.load_cap(16)?;
    /// handle.revoke_stored(16)?;
    /// assert_eq!(loaded.load(0, &mut [0]), Err(Error::REVOKED));
    /// # Ok(()) }
    /// ```
    pub fn revoke_stored(&self, offset: u64) -> Result<()> {
        self.cep.server().revoke_stored(self.id, offset)
    }

    /// Revokes every capability to the allocation, and gives its memory back. It needs `FREE`, and
    /// the allocation's whole bounds.
    ///
    /// ```no_run
    /// # use skerry::{cep::Cep, prelude::*};
    /// # fn example(cep: Cep) -> Result<()> {
    /// cep.allocate(4096)?.free()?;
    /// # Ok(()) }
    /// ```
    pub fn free(&self) -> Result<()> {
        self.cep.server().free(self.id)
    }

    /// A child that can be copied, stored and revoked, but not used or narrowed: `CSeal`. `key`
    /// stems from [`Cep::new_type`], and needs `SEAL`.
    ///
    /// ```no_run
    /// # use skerry::{cep::*, prelude::*};
    /// # fn example(cep: &Cep, memory: &Handle) -> Result<()> {
    /// let key = cep.new_type()?;
    /// let sealed = memory.seal(&key)?;
    /// assert_eq!(sealed.store(0, &[1]), Err(Fault::Sealed.into()));
    /// sealed.unseal(&key)?.store(0, &[1])?;
    /// # Ok(()) }
    /// ```
    pub fn seal(&self, key: &Self) -> Result<Self> {
        self.cep.server().seal(self.id, self.cep.own(key)?).map(|id| self.cep.adopt(id))
    }

    /// A child without the seal: `CUnseal`. `key` needs `UNSEAL`. If it is local, so is the child.
    ///
    /// ```no_run
    /// # use skerry::{cep::Handle, prelude::*};
    /// # fn example(handle: Handle, key: Handle) -> Result<()> {
    /// let opened = handle.seal(&key)?.unseal(&key)?;
    /// # Ok(()) }
    /// ```
    pub fn unseal(&self, key: &Self) -> Result<Self> {
        self.cep.server().unseal(self.id, self.cep.own(key)?).map(|id| self.cep.adopt(id))
    }

    /// Fails unless it has all of `permissions`: `CCheckPerm`.
    ///
    /// ```no_run
    /// # use skerry::{cep::*, prelude::*};
    /// # fn example(handle: Handle) -> Result<()> {
    /// handle.check_permissions(Permissions::LOAD | Permissions::STORE)?;
    /// # Ok(()) }
    /// ```
    pub fn check_permissions(&self, permissions: Permissions) -> Result<()> {
        match permissions - self.metadata()?.permissions {
            missing if missing.is_empty() => Ok(()),
            missing => Err(Fault::Lacks(missing).into()),
        }
    }

    /// Fails unless it is sealed with the type that `other` is sealed with, or is a key to:
    /// `CCheckType`.
    ///
    /// ```no_run
    /// # use skerry::{cep::Handle, prelude::*};
    /// # fn example(handle: Handle, key: Handle) -> Result<()> {
    /// handle.seal(&key)?.check_type(&key)?;
    /// # Ok(()) }
    /// ```
    pub fn check_type(&self, other: &Self) -> Result<()> {
        self.cep.server().check_type(self.id, self.cep.own(other)?)
    }

    /// A way to read its memory without the server. It needs `LOAD`.
    ///
    /// ```no_run
    /// # use skerry::{cep::Handle, prelude::*};
    /// # fn example(handle: Handle) -> Result<()> {
    /// let window = handle.window()?;
    /// # Ok(()) }
    /// ```
    pub fn window(&self) -> Result<Window> {
        self.cep.server().window(self.id).map(Window)
    }
}

/// A read-only kernel capability to a [`Handle`]'s memory, so that a read is one DTU command. It
/// cannot be passed on, and works until the handle is revoked or dropped.
///
/// ```no_run
/// # use skerry::{cep::*, prelude::*};
/// # fn example(memory: &Handle) -> Result<()> {
/// let (window, mut line) = (memory.window()?, [0; 64]);
/// window.read(0, &mut line)?;
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Window(MemCap);

impl Window {
    /// Fills `buffer` from `offset` on. It may see part of a store or batch that is in progress.
    ///
    /// ```no_run
    /// # use skerry::{cep::Handle, prelude::*};
    /// # fn example(handle: Handle) -> Result<()> {
    /// let mut word = [0; 8];
    /// handle.window()?.read(0, &mut word)?;
    /// # Ok(()) }
    /// ```
    #[inline]
    pub fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.0.read(offset, buffer)
    }
}
