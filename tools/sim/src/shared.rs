//! Parts of a world that its copies share until one of them changes it.

use std::cell::Cell;
use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::Deref;
use std::rc::Rc;

use foldhash::quality::FixedState;

/// A hash that stands for a state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fingerprint(u64);

impl Fingerprint {
    pub fn of(value: &impl Hash) -> Self {
        Self(FixedState::default().hash_one(value))
    }
}

/// A copy-on-write value that remembers its fingerprint. A step changes few parts of a world, so
/// few are copied and hashed again.
#[derive(Debug, Default)]
pub struct Shared<T>(Rc<(T, Cell<Option<Fingerprint>>)>);

impl<T: Clone> Shared<T> {
    pub fn new(value: T) -> Self {
        Self(Rc::new((value, Cell::new(None))))
    }

    #[inline]
    pub fn edit(&mut self) -> &mut T {
        let (value, fingerprint) = Rc::make_mut(&mut self.0);
        fingerprint.set(None);
        value
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(Rc::clone(&self.0))
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.0
    }
}

impl<T: Hash> Hash for Shared<T> {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        let (value, known) = &*self.0;
        let fingerprint = known.get().unwrap_or_else(|| Fingerprint::of(value));
        known.set(Some(fingerprint));
        fingerprint.hash(state);
    }
}
