//! As much of COM as dxc uses: calling an object of another's, and making one of our own.

use std::ffi::c_ulong;
use std::sync::atomic::{AtomicU32, Ordering};

/// `HRESULT`
pub type Status = i32;
pub const OK: Status = 0;
pub const NO_INTERFACE: Status = 0x8000_4002_u32 as Status;
pub const BAD_POINTER: Status = 0x8000_4003_u32 as Status;
pub const FAILED: Status = 0x8000_4005_u32 as Status;
pub const INVALID_ARGUMENT: Status = 0x8007_0057_u32 as Status;

#[cfg(windows)]
pub type Bool = i32;
#[cfg(not(windows))]
pub type Bool = u8;
/// `wchar_t`
#[cfg(windows)]
pub type Wide = u16;
#[cfg(not(windows))]
pub type Wide = u32;

/// Where a method puts an interface.
pub type Out<'a> = Option<&'a mut usize>;

#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Guid(u32, u16, u16, [u8; 8]);

/// Takes the digits in the order in which headers print them.
pub const fn guid(id: u128) -> Guid {
    Guid((id >> 96) as u32, (id >> 80) as u16, (id >> 64) as u16, (id as u64).to_be_bytes())
}

pub const UNKNOWN: Guid = guid(0x00000000_0000_0000_c000_000000000046);
pub const NO_MARSHAL: Guid = guid(0xecc8691b_c1db_4dc0_855e_65f6c551af49);

/// Calls the method in a slot of an [`Interface`]'s table. The slots of `IUnknown` are 0 to 2.
macro_rules! call {
    ($object:expr, $slot:expr, fn($($argument:expr => $kind:ty),*) -> $returns:ty) => {{
        let object: &$crate::dxc::com::Interface = &$object;
        // SAFETY: this is the type that `dxcapi.h` gives that slot, and the arguments are valid for it.
        unsafe {
            let method: unsafe extern "system" fn(usize $(, $kind)*) -> $returns =
                std::mem::transmute(object.slot($slot));
            method(object.address() $(, $argument)*)
        }
    }};
}
pub(super) use call;

/// One counted reference to an object.
pub struct Interface(usize);

impl Interface {
    /// Takes over the reference that a method has put out.
    ///
    /// # Safety
    /// `address` is zero or such a reference.
    pub unsafe fn adopt(address: usize) -> Option<Self> {
        (address != 0).then(|| Self(address))
    }

    /// Gives `method` a place for an interface, and returns its status with what it put there.
    pub fn made_by(method: impl FnOnce(&mut usize) -> Status) -> (Status, Option<Self>) {
        let mut address = 0;
        let status = method(&mut address);
        // SAFETY: a method that succeeds leaves null or a reference.
        (status, unsafe { Self::adopt(if status >= OK { address } else { 0 }) })
    }

    /// An argument, whose reference stays the caller's.
    ///
    /// # Safety
    /// `address` is zero, or an object that outlives the result.
    pub unsafe fn borrow(address: usize) -> Option<std::mem::ManuallyDrop<Self>> {
        // SAFETY: it is never released.
        unsafe { Self::adopt(address) }.map(std::mem::ManuallyDrop::new)
    }

    pub fn address(&self) -> usize {
        self.0
    }

    /// # Safety
    /// The object's table has that many words.
    pub unsafe fn slot(&self, slot: usize) -> usize {
        // SAFETY: an object starts with the address of its table.
        unsafe { *(*(self.0 as *const *const usize)).add(slot) }
    }

    pub fn query(&self, id: &Guid) -> Option<Self> {
        Self::made_by(|out| self.query_into(id, Some(out))).1
    }

    pub fn query_into(&self, id: &Guid, out: Out) -> Status {
        call!(self, 0, fn(id => &Guid, out => Out) -> Status)
    }

    /// Hands the reference to the caller of a method.
    pub fn into_address(self) -> usize {
        std::mem::ManuallyDrop::new(self).0
    }
}

impl Clone for Interface {
    fn clone(&self) -> Self {
        call!(self, 1, fn() -> c_ulong);
        Self(self.0)
    }
}

impl Drop for Interface {
    fn drop(&mut self) {
        call!(self, 2, fn() -> c_ulong);
    }
}

/// An entry of a table of methods.
pub type Method = *const ();

/// What an object of ours holds.
pub trait Class: Sized {
    /// The table of its interface. It starts with [`query`], [`add_ref`] and [`release`].
    const METHODS: &'static [Method];
    /// The table of an interface that does not extend the first one.
    const SECOND_METHODS: &'static [Method] = &[];

    /// Answers for all but `IUnknown`.
    fn query(this: &Object<Self>, id: &Guid) -> Option<Interface>;
}

#[repr(C)]
pub struct Object<T> {
    tables: [*const Method; 2],
    references: AtomicU32,
    pub value: T,
}

/// The first argument of a method in an object's table number `TABLE`.
#[repr(transparent)]
pub struct This<T, const TABLE: usize = 0>(*mut Object<T>);

impl<T, const TABLE: usize> This<T, TABLE> {
    fn start(&self) -> *mut Object<T> {
        self.0.wrapping_byte_sub(TABLE * size_of::<usize>())
    }
}

impl<T, const TABLE: usize> std::ops::Deref for This<T, TABLE> {
    type Target = Object<T>;

    fn deref(&self) -> &Object<T> {
        // SAFETY: only a caller of a method makes a `This`, and it holds a reference.
        unsafe { &*self.start() }
    }
}

impl<T: Class> Object<T> {
    pub fn create(value: T) -> Interface {
        let tables = [T::METHODS.as_ptr(), T::SECOND_METHODS.as_ptr()];
        Interface(Box::into_raw(Box::new(Self { tables, references: 1.into(), value })) as usize)
    }

    /// A new reference, to the interface with that table.
    pub fn interface(&self, table: usize) -> Interface {
        self.references.fetch_add(1, Ordering::Relaxed);
        Interface(std::ptr::from_ref(self) as usize + table * size_of::<usize>())
    }
}

pub extern "system" fn query<T: Class, const TABLE: usize>(
    this: This<T, TABLE>,
    id: &Guid,
    out: Out,
) -> Status {
    let Some(out) = out else { return BAD_POINTER };
    let is_base = [UNKNOWN, NO_MARSHAL].contains(id);
    let found = if is_base { Some(this.interface(0)) } else { T::query(&this, id) };
    *out = found.map_or(0, Interface::into_address);
    if *out == 0 { NO_INTERFACE } else { OK }
}

pub extern "system" fn add_ref<T, const TABLE: usize>(this: This<T, TABLE>) -> c_ulong {
    (this.references.fetch_add(1, Ordering::Relaxed) + 1) as c_ulong
}

pub extern "system" fn release<T, const TABLE: usize>(this: This<T, TABLE>) -> c_ulong {
    let left = this.references.fetch_sub(1, Ordering::AcqRel) - 1;
    if left == 0 {
        // SAFETY: `Object::create` boxed it, and this was the last reference.
        drop(unsafe { Box::from_raw(this.start()) });
    }
    left as c_ulong
}

/// The table number `$table` of a class, with the methods that follow those of `IUnknown`.
macro_rules! methods {
    ($table:literal: $($method:expr),*) => {
        &[
            $crate::dxc::com::query::<Self, $table> as Method,
            $crate::dxc::com::add_ref::<Self, $table> as Method,
            $crate::dxc::com::release::<Self, $table> as Method,
            $($method as Method),*
        ]
    };
}
pub(super) use methods;

/// A string of the program's as UTF-8, or `None` if it is no Unicode.
pub fn narrow(text: &[Wide]) -> Option<String> {
    #[cfg(windows)]
    return String::from_utf16(text).ok();
    #[cfg(not(windows))]
    text.iter().map(|&unit| char::from_u32(unit)).collect()
}

/// With its zero.
pub fn widen(text: &str) -> Vec<Wide> {
    #[cfg(windows)]
    let units = text.encode_utf16();
    #[cfg(not(windows))]
    let units = text.chars().map(Wide::from);
    units.chain([0]).collect()
}
