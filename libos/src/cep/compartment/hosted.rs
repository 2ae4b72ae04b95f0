//! Objects whose methods run in the program that made them: CHERI's system classes.

use alloc::rc::Rc;
use alloc::vec::Vec;
use core::cell::RefCell;
use core::ops::Deref;

use super::crossing::Call;
use super::protocol::{Home, ObjectId};
use super::{Object, objects, seal, with};
use crate::Result;
use crate::cep::{Cep, Fault, Handle, ObjectType, Permissions};

type Dispatch = Rc<RefCell<dyn FnMut(&mut Call) -> Result<()>>>;

/// The objects that a program hosts.
pub type Registry = Vec<(Cep, ObjectType, Dispatch)>;

/// An object whose methods run in this program, with all its rights, and so a way to give a
/// compartment a few of those.
///
/// It can be invoked only from within an invocation that this program has made. Dropping it ends
/// the object.
///
/// ```no_run
/// # use skerry::{cep::{*, compartment::*}, fs, prelude::*};
/// # fn example(cep: &Cep) -> Result<()> {
/// let log: Hosted<FileObject> = FileObject::file(cep, fs::File::create("log")?)?;
/// let for_a_compartment = log.restrict(FileObject::WRITE)?;
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Hosted<O> {
    object: O,
    id: ObjectId,
    key: Handle,
    code: Handle,
    data: Handle,
}

/// Makes an object of a type of its own, behind which stands `object`.
pub fn host<O: From<Object>, T: 'static>(
    cep: &Cep,
    mut object: T,
    dispatch: fn(&mut T, &mut Call) -> Result<()>,
) -> Result<Hosted<O>> {
    let (key, data) = (cep.new_type()?, cep.allocate(1)?);
    let code = data.derive(0..1, Permissions::GLOBAL | Permissions::EXECUTE)?;
    let sealed = seal(&key, &code, &data, Permissions::SOFTWARE)?;
    let id = objects(cep).bind(key.id(), sealed.code.id(), sealed.data.id(), Home::Host)?;
    let dispatch = Rc::new(RefCell::new(move |call: &mut Call| dispatch(&mut object, call)));
    with(|state| state.hosted.borrow_mut().push((cep.clone(), id.class, dispatch)));
    Ok(Hosted { object: sealed.into(), id, key, code, data })
}

fn position(registry: &Registry, cep: &Cep, class: ObjectType) -> Option<usize> {
    registry.iter().position(|entry| entry.1 == class && Rc::ptr_eq(&entry.0.0, &cep.0))
}

pub fn dispatch(cep: &Cep, class: ObjectType, call: &mut Call) -> Result<()> {
    let found = with(|state| {
        let registry = state.hosted.borrow();
        position(&registry, cep, class).map(|position| registry[position].2.clone())
    });
    let found = found.ok_or(Fault::NoCompartment)?;
    let mut dispatch = found.try_borrow_mut().map_err(|_| Fault::Reentered)?;
    dispatch(call)
}

impl<O: From<Object>> Hosted<O> {
    /// The same object, with only the software-defined permissions that are `allowed`.
    ///
    /// ```no_run
    /// # use skerry::prelude::*;
    /// # use skerry::cep::compartment;
    /// # fn example(hosted: compartment::Hosted<compartment::FileObject>) -> Result<()> {
    /// let read_only = hosted.restrict(compartment::FileObject::READ)?;
    /// # Ok(()) }
    /// ```
    pub fn restrict(&self, allowed: Permissions) -> Result<O> {
        seal(&self.key, &self.code, &self.data, allowed).map(O::from)
    }
}

impl<O> Deref for Hosted<O> {
    type Target = O;

    fn deref(&self) -> &O {
        &self.object
    }
}

impl<O> Drop for Hosted<O> {
    fn drop(&mut self) {
        let cep = self.key.cep();
        // It fails only if the server has gone.
        let _ = objects(cep).unbind(self.id);
        let _entry = with(|state| {
            let mut registry = state.hosted.borrow_mut();
            position(&registry, cep, self.id.class).map(|position| registry.swap_remove(position))
        });
    }
}
