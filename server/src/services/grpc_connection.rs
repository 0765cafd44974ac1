//! A local connection as tonic takes it.

use super::authority::AuthorityFilter;
use shadercache_platform::local_socket::Accepted;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tonic::transport::server::Connected;

pub struct GrpcConnection {
    pub accepted: Accepted,
    pub filter: AuthorityFilter,
    /// From [`crate::replacement::Replacement::connection`].
    pub _open: Arc<()>,
}

/// Each call on the connection has it among its extensions.
#[derive(Clone, Copy)]
pub struct ClientPid(pub Option<u32>);

impl Connected for GrpcConnection {
    type ConnectInfo = ClientPid;

    fn connect_info(&self) -> ClientPid {
        ClientPid(self.accepted.client_pid)
    }
}

impl AsyncRead for GrpcConnection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        into: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let start = into.filled().len();
        let read = Pin::new(&mut self.accepted.stream).poll_read(cx, into);
        self.filter.mend(&mut into.filled_mut()[start..]);
        read
    }
}

impl AsyncWrite for GrpcConnection {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.get_mut().accepted.stream).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        parts: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.accepted.stream).poll_write_vectored(cx, parts)
    }

    fn is_write_vectored(&self) -> bool {
        self.accepted.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.accepted.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.accepted.stream).poll_shutdown(cx)
    }
}
