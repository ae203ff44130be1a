//! NumPy's `.npy` files.

use crate::files::{read_with, write_with};
use crate::{Fault, Result};
use npyz::{Endianness, NpyHeader, Order, WriteOptions, WriterBuilder};
use std::io::{self, Read, Write};
use std::path::Path;
use tensorplan_core::DType;
use tensorplan_core::tensor::element_count;
use tensorplan_graph::Array;

/// NumPy's code for each dtype that it has.
const CODES: [(DType, &str); 14] = [
    (DType::Bool, "b1"),
    (DType::I8, "i1"),
    (DType::I16, "i2"),
    (DType::I32, "i4"),
    (DType::I64, "i8"),
    (DType::U8, "u1"),
    (DType::U16, "u2"),
    (DType::U32, "u4"),
    (DType::U64, "u8"),
    (DType::F16, "f2"),
    (DType::F32, "f4"),
    (DType::F64, "f8"),
    (DType::Complex64, "c8"),
    (DType::Complex128, "c16"),
];

/// Reads the array in a file.
pub fn load(path: impl AsRef<Path>) -> Result<Array> {
    read_with(path.as_ref(), decode)
}

/// Writes an array to a file, whole or not at all.
pub fn save(path: impl AsRef<Path>, array: &Array) -> Result<()> {
    write_with(path.as_ref(), |file| encode(array, file))
}

/// Decodes an array of any version, byte order and axis order.
pub fn decode(bytes: &[u8]) -> Result<Array, Fault> {
    if !bytes.starts_with(b"\x93NUMPY") {
        return Err(Fault::Foreign {
            expected: "a NumPy .npy file",
        });
    }
    let (header, bytes) = split_header(bytes).map_err(|error| Fault::Damaged(error.to_string()))?;
    let unknown = || {
        Fault::Unusable(format!(
            "the dtype {} is not a number type",
            header.dtype().descr()
        ))
    };
    let npyz::DType::Plain(code) = header.dtype() else {
        return Err(unknown());
    };
    let &(dtype, _) = CODES
        .iter()
        .find(|(_, known)| code.to_string()[1..] == **known)
        .ok_or_else(unknown)?;
    let shape: Vec<usize> = header
        .shape()
        .iter()
        .map(|&size| size.try_into().unwrap_or(usize::MAX))
        .collect();
    let expected = element_count(&shape)? * dtype.size();
    if bytes.len() != expected {
        let got = bytes.len();
        return Err(Fault::Damaged(format!(
            "{dtype}{shape:?} takes {expected} bytes, but there are {got}"
        )));
    }

    let mut array = Array::from_bytes(dtype, &shape, bytes)?;
    if header.order() == Order::Fortran {
        for (index, element) in array.bytes_mut().chunks_exact_mut(dtype.size()).enumerate() {
            // Reversing the digits of a row-major index gives the column-major one.
            let digits = shape.iter().rev();
            let (_, source) = digits.fold((index, 0), |(rest, source), size| {
                (rest / size, source * size + rest % size)
            });
            element.copy_from_slice(&bytes[source * dtype.size()..][..dtype.size()]);
        }
    }
    if ![Endianness::of_machine(), Endianness::Irrelevant].contains(&code.endianness()) {
        array
            .bytes_mut()
            .chunks_exact_mut(dtype.alignment())
            .for_each(<[u8]>::reverse);
    }
    Ok(array)
}

/// The header, and the bytes after it.
fn split_header(bytes: &[u8]) -> io::Result<(NpyHeader, &[u8])> {
    // The header is one line, after at most twelve bytes. Python 2 wrote sizes there as `3L`.
    let end = (12..bytes.len())
        .find(|&at| bytes[at] == b'\n')
        .unwrap_or(bytes.len());
    let (line, data) = bytes.split_at(end);
    let is_suffix = |at: usize| at > 12 && line[at] == b'L' && line[at - 1].is_ascii_digit();
    let line = Vec::from_iter((0..end).map(|at| if is_suffix(at) { b' ' } else { line[at] }));
    let mut reader = Read::chain(&line[..], data);
    let header = NpyHeader::from_reader(&mut reader)?;
    let (line, data) = reader.into_inner();
    Ok((header, &bytes[bytes.len() - line.len() - data.len()..]))
}

/// Writes an array.
pub fn encode(array: &Array, mut writer: impl Write) -> io::Result<()> {
    let dtype = array.dtype();
    let missing = || io::Error::other(format!("NumPy has no dtype {dtype}; cast the array first"));
    let (_, code) = CODES
        .iter()
        .find(|(known, _)| *known == dtype)
        .ok_or_else(missing)?;
    let order = if dtype.size() == 1 {
        Endianness::Irrelevant
    } else {
        Endianness::of_machine()
    };
    let code = format!("{order}{code}").parse().map_err(io::Error::other)?;
    let shape: Vec<u64> = array.shape().iter().map(|&size| size as u64).collect();
    WriteOptions::new_header_only()
        .dtype(npyz::DType::Plain(code))
        .shape(&shape)
        .writer(&mut writer)
        .write_header_only()?;
    writer.write_all(array.bytes())
}
