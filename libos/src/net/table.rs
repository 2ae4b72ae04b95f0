//! This program's session with the `net` service, which all of its sockets share.

use alloc::rc::Rc;
use core::cell::OnceCell;

use super::protocol::{BUFFER_BYTES, NetworkClient, SERVICE};
use super::watch::Watch;
use crate::cap::MemCap;
use crate::{Result, context};

#[derive(Debug)]
pub struct Table {
    pub client: NetworkClient,
    buffer: OnceCell<MemCap>,
    pub watch: Watch,
}

impl Table {
    /// Makes the call that opens a socket. If the service has been restarted, it makes it again
    /// on a new session.
    pub fn with<T>(call: impl Fn(&NetworkClient) -> Result<T>) -> Result<(Rc<Self>, T)> {
        if let Some(table) = context::with(|context| context.sockets.borrow().clone()) {
            match call(&table.client) {
                Err(error) if error.is_disconnected() => {}
                result => return Ok((table, result?)),
            }
        }
        let client = NetworkClient::connect(SERVICE)?;
        let table = Rc::new(Self { client, buffer: OnceCell::new(), watch: Watch::default() });
        drop(context::with(|context| context.sockets.replace(Some(table.clone()))));
        let result = call(&table.client)?;
        Ok((table, result))
    }

    /// The memory for bytes that do not fit a message. It is lent when it is first needed.
    pub fn buffer(&self) -> Result<&MemCap> {
        if let Some(buffer) = self.buffer.get() {
            return Ok(buffer);
        }
        let buffer = MemCap::allocate(BUFFER_BYTES as u64)?;
        self.client.lend(&buffer)?;
        Ok(self.buffer.get_or_init(|| buffer))
    }
}
