//! All that the library OS keeps for one VPE.
//!
//! No cell here stays borrowed while a program's own code runs, its destructors included.

use alloc::rc::Rc;
use alloc::string::String;
use alloc::vec::Vec;
use core::cell::{Cell, OnceCell, RefCell};

use crate::abi::Selector;
use crate::cap::{Cap, Mappings, Selectors};
use crate::fs::{Appenders, Namespace};
use crate::io::Stdio;
use crate::process::Link;
use crate::rpc::{CallSlots, Ferry};
use crate::runtime::Startup;
use crate::server::Server;
use crate::sys;

pub struct Context {
    pub startup: OnceCell<Startup>,
    /// What it was granted, by label.
    pub grants: RefCell<Vec<(String, Cap)>>,
    pub args: OnceCell<Vec<String>>,
    pub variables: RefCell<Vec<(String, String)>>,
    pub directory: RefCell<String>,
    pub stdio: RefCell<[Option<Stdio>; 3]>,
    pub selectors: RefCell<Selectors>,
    pub mappings: RefCell<Mappings>,
    pub calls: CallSlots,
    pub ferry: Cell<Ferry>,
    /// Why a capability could not be encoded or decoded, which serde has no way to say.
    pub ferry_error: Cell<Option<crate::Error>>,
    /// The capability that came with the reply that is being decoded.
    pub attached: Cell<Option<Cap>>,
    pub server: Server,
    pub namespace: OnceCell<Namespace>,
    pub appenders: RefCell<Appenders>,
    pub sockets: RefCell<Option<Rc<crate::net::Table>>>,
    /// Why appends to a closed file could not be made durable.
    pub unsaved: Cell<Option<crate::Error>>,
    pub objects: crate::cep::compartment::State,
    pub spawners: RefCell<Vec<Rc<Link>>>,
}

sys::vpe_local! {
    static CONTEXT: Context = Context {
        startup: OnceCell::new(),
        grants: RefCell::new(Vec::new()),
        args: OnceCell::new(),
        variables: RefCell::new(Vec::new()),
        directory: RefCell::new(String::new()),
        stdio: RefCell::new([None, None, None]),
        selectors: RefCell::new(Selectors::starting_at(Selector(Selector::WAITABLE))),
        mappings: RefCell::new(Mappings::new()),
        calls: CallSlots::new(),
        ferry: Cell::new(Ferry::None),
        ferry_error: Cell::new(None),
        attached: Cell::new(None),
        server: Server::new(),
        namespace: OnceCell::new(),
        appenders: RefCell::new(Vec::new()),
        sockets: RefCell::new(None),
        unsaved: Cell::new(None),
        objects: crate::cep::compartment::State::new(),
        spawners: RefCell::new(Vec::new()),
    };
}

#[inline(always)]
pub fn with<T>(action: impl FnOnce(&Context) -> T) -> T {
    CONTEXT.with(action)
}

/// Looks at what the program was started with.
pub fn startup<T>(action: impl FnOnce(&Startup) -> T) -> T {
    with(|context| action(context.startup.get().expect("the program is started by `skerry::main`")))
}
