//! Function records. In memory they use version 7's numbering, whichever version they came from.

use crate::cursor::{Cursor, narrow, put_name, put_u32s};
use crate::{FormatError, Version};
use std::fmt;

/// An enumeration that stays open, because libfloor adds values without raising the version.
macro_rules! numbered {
    ($type:ident { $($name:ident = $number:literal),* $(,)? }) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct $type(pub u32);

        impl $type {
            $(pub const $name: Self = Self($number);)*
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self.0 {
                    $($number => f.write_str(&stringify!($name).to_lowercase().replace('_', " ")),)*
                    other => write!(f, "{} {other}", stringify!($type)),
                }
            }
        }
    };
}

numbered!(FunctionKind {
    KERNEL = 1, VERTEX = 2, FRAGMENT = 3, TESSELLATION_CONTROL = 4, TESSELLATION_EVALUATION = 5,
    TASK = 6, MESH = 7, ARGUMENT_BUFFER = 100,
});
numbered!(AddressSpace {
    UNKNOWN = 0, GLOBAL = 1, LOCAL = 2, CONSTANT = 3, IMAGE = 4, TASK_PAYLOAD = 5, MESH = 6,
});
numbered!(Access { NONE = 0, READ = 1, WRITE = 2, READ_WRITE = 3 });
numbered!(ImageType {
    NONE = 0, IMAGE_1D = 1, IMAGE_1D_ARRAY = 2, IMAGE_1D_BUFFER = 3, IMAGE_2D = 4,
    IMAGE_2D_ARRAY = 5, IMAGE_2D_DEPTH = 6, IMAGE_2D_ARRAY_DEPTH = 7, IMAGE_2D_MSAA = 8,
    IMAGE_2D_ARRAY_MSAA = 9, IMAGE_2D_MSAA_DEPTH = 10, IMAGE_2D_ARRAY_MSAA_DEPTH = 11,
    IMAGE_3D = 12, IMAGE_CUBE = 13, IMAGE_CUBE_ARRAY = 14, IMAGE_CUBE_DEPTH = 15,
    IMAGE_CUBE_ARRAY_DEPTH = 16,
});

/// A function, or the members of an argument buffer of the function before it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Function {
    pub name: String,
    pub kind: FunctionKind,
    /// Such as [`Function::KERNEL_1D`].
    pub flags: u32,
    /// 0 is unspecified.
    pub local_size: [u32; 3],
    /// 0 is any. Version 4 does not keep it.
    pub simd_width: u32,
    /// For an argument buffer: which argument of its function it is.
    pub argument_index: u32,
    pub arguments: Vec<Argument>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Argument {
    pub size: u64,
    pub array_extent: u64,
    pub address_space: AddressSpace,
    pub access: Access,
    pub image_type: ImageType,
    /// Such as [`Argument::STORAGE_BUFFER`].
    pub flags: u32,
}

impl Function {
    pub const SOFT_PRINTF: u32 = 1;
    pub const KERNEL_1D: u32 = 1 << 1;
    pub const KERNEL_2D: u32 = 1 << 2;
    pub const KERNEL_3D: u32 = 1 << 3;
    /// Before version 6 this bit marks every Vulkan function, and moves the later ones up.
    const DESCRIPTOR_BUFFER: u32 = 1 << 1;

    pub(crate) fn read(input: &mut Cursor, version: Version) -> Result<Self, FormatError> {
        if input.u32()? != version.number() {
            return Err(FormatError::Damaged("a function record has another version"));
        }
        let (kind, mut flags, count) = (FunctionKind(input.u32()?), input.u32()?, input.u32()?);
        if version < Version::V6 {
            flags = flags & 1 | flags >> 2 << 1;
        }
        let mut local_size = [input.u32()?, input.u32()?, input.u32()?];
        let (simd_width, argument_index) = match (version, kind) {
            (Version::V4, FunctionKind::ARGUMENT_BUFFER) => (0, std::mem::take(&mut local_size[0])),
            (Version::V4, _) => (0, 0),
            _ => (input.u32()?, input.u32()?),
        };
        let name = input.name()?;
        let arguments = input.repeat(count, |input| match version {
            Version::V4 => input.u64().map(Argument::unpack),
            _ => Argument::read(input),
        })?;
        Ok(Self { name, kind, flags, local_size, simd_width, argument_index, arguments })
    }

    pub(crate) fn write(
        &self,
        out: &mut Vec<u8>,
        version: Version,
        vulkan: bool,
    ) -> Result<(), FormatError> {
        if version < Version::V7 && matches!(self.kind, FunctionKind::TASK | FunctionKind::MESH) {
            let what = "task and mesh shaders";
            return Err(FormatError::NotInVersion { what, version: version.number() });
        }
        let (mut flags, mut local_size) = (self.flags, self.local_size);
        let is_buffer = self.kind == FunctionKind::ARGUMENT_BUFFER;
        if version < Version::V6 {
            let mark = if vulkan && !is_buffer { Self::DESCRIPTOR_BUFFER } else { 0 };
            flags = flags & 1 | mark | flags >> 1 << 2;
        }
        if version == Version::V4 && is_buffer {
            local_size[0] = self.argument_index;
        }
        let count = narrow(self.arguments.len(), "argument count")?;
        put_u32s(out, [version.number(), self.kind.0, flags, count]);
        put_u32s(out, local_size);
        if version > Version::V4 {
            put_u32s(out, [self.simd_width, self.argument_index]);
        }
        put_name(out, &self.name)?;
        for argument in &self.arguments {
            match version {
                Version::V4 => out.extend(argument.pack()?.to_le_bytes()),
                _ => argument.write(out),
            }
        }
        Ok(())
    }
}

impl Argument {
    pub const ARRAY: u32 = 1;
    pub const IMAGE_ARRAY: u32 = 1 << 1;
    pub const BUFFER_ARRAY: u32 = 1 << 2;
    pub const ARGUMENT_BUFFER: u32 = 1 << 3;
    pub const STAGE_INPUT: u32 = 1 << 4;
    pub const PUSH_CONSTANT: u32 = 1 << 5;
    pub const STORAGE_BUFFER: u32 = 1 << 6;
    pub const INLINE_UNIFORM_BLOCK: u32 = 1 << 7;

    /// The flag for each of version 4's special kinds.
    const SPECIAL_KINDS: [u32; 8] = [
        0,
        Self::STAGE_INPUT,
        Self::PUSH_CONSTANT,
        Self::STORAGE_BUFFER,
        Self::IMAGE_ARRAY,
        Self::INLINE_UNIFORM_BLOCK,
        Self::ARGUMENT_BUFFER,
        Self::BUFFER_ARRAY,
    ];
    /// For these, version 4 keeps the extent in place of the size.
    const COUNTED: u32 = Self::IMAGE_ARRAY | Self::BUFFER_ARRAY;

    fn read(input: &mut Cursor) -> Result<Self, FormatError> {
        Ok(Self {
            size: input.u64()?,
            array_extent: input.u64()?,
            address_space: AddressSpace(input.u32()?),
            access: Access(input.u32()?),
            image_type: ImageType(input.u32()?),
            flags: input.u32()?,
        })
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.extend([self.size, self.array_extent].into_iter().flat_map(u64::to_le_bytes));
        put_u32s(out, [self.address_space.0, self.access.0, self.image_type.0, self.flags]);
    }

    fn unpack(word: u64) -> Self {
        let bits = |from: u32, count: u32| (word >> from & ((1 << count) - 1)) as u32;
        let flags = Self::SPECIAL_KINDS.get(bits(56, 8) as usize).copied().unwrap_or(0);
        let number = bits(0, 32).into();
        let (size, array_extent) =
            if flags & Self::COUNTED == 0 { (number, 0) } else { (0, number) };
        Self {
            size,
            array_extent,
            address_space: AddressSpace(bits(32, 3)),
            access: Access(bits(48, 2)),
            image_type: ImageType(bits(40, 8)),
            flags,
        }
    }

    fn pack(&self) -> Result<u64, FormatError> {
        let special = Self::SPECIAL_KINDS.iter().rposition(|flag| self.flags & flag != 0);
        let number = if self.flags & Self::COUNTED == 0 { self.size } else { self.array_extent };
        let fields = [
            ("argument size", number, 0, 32),
            ("address space", self.address_space.0.into(), 32, 3),
            ("image type", self.image_type.0.into(), 40, 8),
            ("access", self.access.0.into(), 48, 2),
            ("special kind", special.unwrap_or(0) as u64, 56, 8),
        ];
        fields.into_iter().try_fold(0, |word, (name, value, from, count)| match value >> count {
            0 => Ok(word | value << from),
            _ => Err(FormatError::TooWide(name)),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_4_packs_arguments_and_shifts_flags() {
        let images = Argument {
            array_extent: 16,
            address_space: AddressSpace::IMAGE,
            access: Access::WRITE,
            image_type: ImageType::IMAGE_3D,
            flags: Argument::IMAGE_ARRAY,
            ..Argument::default()
        };
        let function = Function {
            name: "f".into(),
            kind: FunctionKind::KERNEL,
            flags: Function::SOFT_PRINTF | Function::KERNEL_2D,
            local_size: [8, 4, 1],
            arguments: vec![images],
            ..Function::default()
        };
        let (mut written, mut expected) = (Vec::new(), Vec::new());
        function.write(&mut written, Version::V4, true).unwrap();
        put_u32s(&mut expected, [4, 1, 0b1011, 1, 8, 4, 1]);
        expected.extend(b"f\0");
        expected.extend(0x0402_0C04_0000_0010_u64.to_le_bytes());
        assert_eq!(written, expected);
        assert_eq!(Function::read(&mut Cursor::new(&written, ""), Version::V4), Ok(function));
    }
}
