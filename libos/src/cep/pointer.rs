//! Typed handles.

use core::marker::PhantomData;
use core::ptr;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{Cep, Fault, Handle, SLOT_BYTES};
use crate::{Error, Result};

/// A type that is nothing but its bytes. Derive `zerocopy`'s three traits to get it.
///
/// ```no_run
/// # use skerry::{cep::*, prelude::*};
/// # fn example() -> Result<()> {
/// fn keep(server: &Cep, value: &impl Plain) -> Result<()> {
///     server.set_root("kept", CapPtr::new(server, value)?.handle())
/// }
/// # Ok(()) }
/// ```
pub trait Plain: FromBytes + IntoBytes + Immutable {}

impl<T: FromBytes + IntoBytes + Immutable> Plain for T {}

/// A handle to a `T` in CEP memory: the paper's `cap_ptr`.
///
/// ```no_run
/// use skerry::cep::{CapPtr, Cep, Link};
/// use zerocopy::{FromBytes, Immutable, IntoBytes};
///
/// #[derive(FromBytes, IntoBytes, Immutable)]
/// #[repr(C)]
/// struct Node {
///     next: Link<Node>,
///     value: u64,
/// }
///
/// # fn list(cep: &Cep) -> skerry::Result<()> {
/// let head = CapPtr::new(cep, &Node { next: Link::NONE, value: 1 })?;
/// let tail = CapPtr::new(cep, &Node { next: Link::NONE, value: 2 })?;
/// head.link(|node| &node.next, Some(&tail))?;
/// cep.set_root("list", head.handle())?;
///
/// let mut next = Some(CapPtr::<Node>::from(cep.root("list")?));
/// while let Some(node) = next {
///     println!("{}", node.read()?.value);
///     next = node.follow(|node| &node.next)?;
/// }
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct CapPtr<T> {
    handle: Handle,
    target: PhantomData<fn() -> T>,
}

/// A field that is a slot for a [`CapPtr`]. Its offset has to be a multiple of 16.
///
/// ```no_run
/// # use skerry::{cep::*, prelude::*};
/// # #[derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)]
/// # #[repr(C)] struct Item { next: skerry::cep::Link<Item>, value: u64, spare: u64 }
/// # fn example(pointer: CapPtr<Item>) -> Result<()> {
/// let next = pointer.follow(|item: &Item| -> &Link<Item> { &item.next })?;
/// # Ok(()) }
/// ```
#[derive(Debug, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub struct Link<T>([u8; SLOT_BYTES as usize], PhantomData<T>);

impl<T> Link<T> {
    /// A link to nothing, which is also what any link reads as.
    ///
    /// ```no_run
    /// # use skerry::{cep::Link, prelude::*};
    /// # #[derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)]
    /// # #[repr(C)] struct Item { next: skerry::cep::Link<Item>, value: u64, spare: u64 }
    /// # fn example() -> Result<()> {
    /// let last = Item { next: Link::NONE, value: 1, spare: 0 };
    /// # Ok(()) }
    /// ```
    pub const NONE: Self = Self([0; _], PhantomData);
}

/// The server checks the bounds at each access.
impl<T> From<Handle> for CapPtr<T> {
    fn from(handle: Handle) -> Self {
        Self { handle, target: PhantomData }
    }
}

impl<T: Plain> CapPtr<T> {
    /// Allocates memory that holds `value`.
    ///
    /// ```no_run
    /// # use skerry::{cep::*, prelude::*};
    /// # fn example(cep: Cep) -> Result<()> {
    /// let count = CapPtr::new(&cep, &0_u64)?;
    /// # Ok(()) }
    /// ```
    pub fn new(cep: &Cep, value: &T) -> Result<Self> {
        let pointer = Self::from(cep.allocate(size_of::<T>() as u64)?);
        pointer.write(value).map(|()| pointer)
    }

    /// The handle, for all that has nothing to do with `T`.
    ///
    /// ```no_run
    /// # use skerry::{cep::*, prelude::*};
    /// # #[derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)]
    /// # #[repr(C)] struct Item { next: skerry::cep::Link<Item>, value: u64, spare: u64 }
    /// # fn example(cep: Cep, pointer: CapPtr<Item>) -> Result<()> {
    /// cep.set_root("list", pointer.handle())?;
    /// # Ok(()) }
    /// ```
    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    /// Loads the value.
    ///
    /// ```no_run
    /// # use skerry::{cep::*, prelude::*};
    /// # fn example(cep: Cep) -> Result<()> {
    /// assert_eq!(CapPtr::new(&cep, &7_u64)?.read()?, 7);
    /// # Ok(()) }
    /// ```
    pub fn read(&self) -> Result<T> {
        self.get(|whole| whole)
    }

    /// Stores the whole value, which empties its links.
    ///
    /// ```no_run
    /// # use skerry::{cep::*, prelude::*};
    /// # fn example(cep: Cep) -> Result<()> {
    /// CapPtr::new(&cep, &7_u64)?.write(&8)?;
    /// # Ok(()) }
    /// ```
    pub fn write(&self, value: &T) -> Result<()> {
        self.handle.store(0, value.as_bytes())
    }

    /// Loads the field that `field` picks.
    ///
    /// ```no_run
    /// # use skerry::{cep::CapPtr, prelude::*};
    /// # #[derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)]
    /// # #[repr(C)] struct Item { next: skerry::cep::Link<Item>, value: u64, spare: u64 }
    /// # fn example(pointer: CapPtr<Item>) -> Result<()> {
    /// let value = pointer.get(|item| &item.value)?;
    /// # Ok(()) }
    /// ```
    pub fn get<F: Plain>(&self, field: fn(&T) -> &F) -> Result<F> {
        let mut value = F::new_zeroed();
        self.handle.load(offset_of(field)?, value.as_mut_bytes()).map(|()| value)
    }

    /// Stores one field.
    ///
    /// ```no_run
    /// # use skerry::{cep::*, prelude::*};
    /// # use zerocopy::{FromBytes, Immutable, IntoBytes};
    /// # #[derive(FromBytes, IntoBytes, Immutable)] #[repr(C)]
    /// # struct Node { next: Link<Node>, value: u64 }
    /// # fn example(node: &CapPtr<Node>) -> Result<()> {
    /// let value = node.get(|it| &it.value)?;
    /// node.set(|it| &it.value, &(value + 1))?;
    /// # Ok(()) }
    /// ```
    pub fn set<F: Plain>(&self, field: fn(&T) -> &F, value: &F) -> Result<()> {
        self.handle.store(offset_of(field)?, value.as_bytes())
    }

    /// Loads the pointer in a link, unless that is empty.
    ///
    /// ```no_run
    /// # use skerry::{cep::CapPtr, prelude::*};
    /// # #[derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)]
    /// # #[repr(C)] struct Item { next: skerry::cep::Link<Item>, value: u64, spare: u64 }
    /// # fn example(pointer: CapPtr<Item>) -> Result<()> {
    /// let is_last = pointer.follow(|item| &item.next)?.is_none();
    /// # Ok(()) }
    /// ```
    pub fn follow<U>(&self, field: fn(&T) -> &Link<U>) -> Result<Option<CapPtr<U>>> {
        match self.handle.load_cap(offset_of(field)?) {
            Err(Error::Cep(Fault::Untagged)) => Ok(None),
            loaded => Ok(Some(loaded?.into())),
        }
    }

    /// Stores a pointer in a link, or empties it.
    ///
    /// ```no_run
    /// # use skerry::{cep::CapPtr, prelude::*};
    /// # #[derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)]
    /// # #[repr(C)] struct Item { next: skerry::cep::Link<Item>, value: u64, spare: u64 }
    /// # fn example(pointer: CapPtr<Item>) -> Result<()> {
    /// pointer.link(|item| &item.next, None)?;
    /// # Ok(()) }
    /// ```
    pub fn link<U>(&self, field: fn(&T) -> &Link<U>, target: Option<&CapPtr<U>>) -> Result<()> {
        match target {
            Some(target) => self.handle.store_cap(offset_of(field)?, &target.handle),
            None => self.handle.store(offset_of(field)?, &[0; SLOT_BYTES as usize]),
        }
    }
}

/// Where in a `T` the field lies.
fn offset_of<T: Plain, F>(field: fn(&T) -> &F) -> Result<u64> {
    let sample = T::new_zeroed();
    let offset = ptr::from_ref(field(&sample)).addr().checked_sub(ptr::from_ref(&sample).addr());
    let inside = offset.filter(|offset| offset + size_of::<F>() <= size_of::<T>());
    inside.map(|offset| offset as u64).ok_or(Fault::OutOfBounds.into())
}
