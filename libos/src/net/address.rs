//! The ways to write an address.

use alloc::string::String;
use core::net::{Ipv4Addr, SocketAddrV4};

use crate::{Error, Result};

/// An address and a port: `"127.0.0.1:80"`, `"localhost:80"`, `(Ipv4Addr::UNSPECIFIED, 80)` or a
/// [`SocketAddrV4`].
///
/// ```no_run
/// # use skerry::{net::*, prelude::*};
/// # fn example() -> Result<()> {
/// TcpListener::bind((Ipv4Addr::UNSPECIFIED, 80))?;
/// # Ok(()) }
/// ```
pub trait ToSocketAddr {
    /// The address that it stands for.
    ///
    /// ```no_run
    /// # use skerry::{net::ToSocketAddr, prelude::*};
    /// # fn example() -> Result<()> {
    /// assert_eq!(ToSocketAddr::to_socket_addr(&"localhost:80")?.port(), 80);
    /// # Ok(()) }
    /// ```
    fn to_socket_addr(&self) -> Result<SocketAddrV4>;
}

impl ToSocketAddr for SocketAddrV4 {
    fn to_socket_addr(&self) -> Result<SocketAddrV4> {
        Ok(*self)
    }
}

impl ToSocketAddr for (Ipv4Addr, u16) {
    fn to_socket_addr(&self) -> Result<SocketAddrV4> {
        Ok(SocketAddrV4::new(self.0, self.1))
    }
}

impl ToSocketAddr for str {
    fn to_socket_addr(&self) -> Result<SocketAddrV4> {
        let address = match self.strip_prefix("localhost:") {
            Some(port) => {
                port.parse().ok().map(|port| SocketAddrV4::new(Ipv4Addr::LOCALHOST, port))
            }
            None => self.parse().ok(),
        };
        address.ok_or_else(|| {
            Error::other(format_args!(
                "`{self}` is not an IPv4 address and port, like 127.0.0.1:80"
            ))
        })
    }
}

impl ToSocketAddr for String {
    fn to_socket_addr(&self) -> Result<SocketAddrV4> {
        self.as_str().to_socket_addr()
    }
}

impl<T: ToSocketAddr + ?Sized> ToSocketAddr for &T {
    fn to_socket_addr(&self) -> Result<SocketAddrV4> {
        T::to_socket_addr(self)
    }
}
