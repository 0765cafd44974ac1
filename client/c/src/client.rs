//! Opens and closes a client.

use crate::input::{path, sized, text};
use crate::reply::{Refusal, invalid, without_panic};
use shadercache_client::harness::{Address, Blocking};
use shadercache_client::library::Library;
use shadercache_settings::Settings;
use std::ffi::c_char;
use std::sync::OnceLock;

/// `shadercache_client`. A failure to open it is the reply to each call.
pub struct Client(Result<Opened, Refusal>);

struct Opened {
    address: Address,
    harness: Blocking,
    library: OnceLock<Result<Library, Refusal>>,
}

/// `shadercache_options`.
#[repr(C)]
pub struct Options {
    struct_size: usize,
    start: u8,
    daemon: *const c_char,
}

fn open(address: impl FnOnce() -> Result<Address, Refusal>) -> Box<Client> {
    Box::new(Client(without_panic(|| {
        let address = address()?;
        Ok(Opened { harness: Blocking::new(address.clone()), address, library: OnceLock::new() })
    })))
}

fn parts(client: Option<&Client>) -> Result<&Opened, Refusal> {
    client.ok_or_else(|| invalid("the client is NULL"))?.0.as_ref().map_err(Refusal::clone)
}

pub fn opened(client: Option<&Client>) -> Result<&Blocking, Refusal> {
    Ok(&parts(client)?.harness)
}

pub fn library(client: Option<&Client>) -> Result<&Library, Refusal> {
    let Opened { address, library, .. } = parts(client)?;
    library.get_or_init(|| Ok(Library::new(address)?)).as_ref().map_err(Refusal::clone)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn shadercache_open_with(options: *const Options) -> Box<Client> {
    open(|| {
        // SAFETY: the caller's promise.
        let options = unsafe { sized(options, "the options") }?;
        let mut settings = Settings::load().map_err(|error| invalid(&error.to_string()))?;
        // SAFETY: the caller's promise.
        settings.daemon = unsafe { path(options.daemon) };
        Ok(Address::With { settings: settings.into(), start: options.start != 0 })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn shadercache_open(start: bool) -> Box<Client> {
    open(|| Ok(Address::Local { start }))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn shadercache_open_url(
    url: *const c_char,
    token: *const c_char,
) -> Box<Client> {
    // SAFETY: the caller's promise.
    let text = |word| unsafe { text(word) }.map(|word| String::from_utf8_lossy(word).into_owned());
    open(|| {
        Ok(Address::Url {
            url: text(url).ok_or_else(|| invalid("the URL is NULL"))?,
            token: text(token),
        })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn shadercache_close(client: Option<Box<Client>>) {
    // Nobody is left to tell of a failure.
    let _ = without_panic(|| {
        drop(client);
        Ok(())
    });
}
