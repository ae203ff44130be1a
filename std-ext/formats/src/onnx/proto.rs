//! The messages of `onnx.proto`, with only the fields that importing needs.

use prost::bytes::{Buf, BufMut};
use prost::encoding::{DecodeContext, WireType};
use prost::{DecodeError, Message};
use tensorplan_graph::Array;

#[derive(Message)]
pub struct Model {
    #[prost(message, optional, tag = 7)]
    pub graph: Option<Graph>,
    #[prost(message, repeated, tag = 8)]
    pub opsets: Vec<Opset>,
    #[prost(message, repeated, tag = 25)]
    pub functions: Vec<Function>,
}

#[derive(Message)]
pub struct Opset {
    #[prost(string, tag = 1)]
    pub domain: String,
    #[prost(int64, tag = 2)]
    pub version: i64,
}

#[derive(Message)]
pub struct Function {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(string, repeated, tag = 4)]
    pub inputs: Vec<String>,
    #[prost(string, repeated, tag = 5)]
    pub outputs: Vec<String>,
    #[prost(message, repeated, tag = 7)]
    pub nodes: Vec<Node>,
    #[prost(message, repeated, tag = 9)]
    pub opsets: Vec<Opset>,
    #[prost(string, tag = 10)]
    pub domain: String,
    #[prost(message, repeated, tag = 11)]
    pub defaults: Vec<Attribute>,
    #[prost(string, tag = 13)]
    pub overload: String,
}

#[derive(Message)]
pub struct Graph {
    #[prost(message, repeated, tag = 1)]
    pub nodes: Vec<Node>,
    #[prost(message, repeated, tag = 5)]
    pub initializers: Vec<Tensor>,
    #[prost(message, repeated, tag = 11)]
    pub inputs: Vec<ValueInfo>,
    #[prost(message, repeated, tag = 12)]
    pub outputs: Vec<ValueInfo>,
    #[prost(message, repeated, tag = 15)]
    pub sparse_initializers: Vec<SparseTensor>,
}

#[derive(Message)]
pub struct Node {
    #[prost(string, repeated, tag = 1)]
    pub inputs: Vec<String>,
    #[prost(string, repeated, tag = 2)]
    pub outputs: Vec<String>,
    #[prost(string, tag = 3)]
    pub name: String,
    #[prost(string, tag = 4)]
    pub operator: String,
    #[prost(message, repeated, tag = 5)]
    pub attributes: Vec<Attribute>,
    #[prost(string, tag = 7)]
    pub domain: String,
    #[prost(string, tag = 8)]
    pub overload: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
#[repr(i32)]
pub enum AttributeKind {
    Undefined = 0,
    Float = 1,
    Integer = 2,
    Text = 3,
    Tensor = 4,
    Graph = 5,
    Floats = 6,
    Integers = 7,
    Texts = 8,
    SparseTensor = 11,
}

#[derive(Message)]
pub struct Attribute {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(float, tag = 2)]
    pub float: f32,
    #[prost(int64, tag = 3)]
    pub integer: i64,
    #[prost(bytes, tag = 4)]
    pub text: Vec<u8>,
    #[prost(message, optional, boxed, tag = 5)]
    pub tensor: Option<Box<Tensor>>,
    #[prost(message, optional, boxed, tag = 6)]
    pub graph: Option<Box<Graph>>,
    #[prost(float, repeated, tag = 7)]
    pub floats: Vec<f32>,
    #[prost(int64, repeated, tag = 8)]
    pub integers: Vec<i64>,
    #[prost(bytes, repeated, tag = 9)]
    pub texts: Vec<Vec<u8>>,
    #[prost(enumeration = "AttributeKind", tag = 20)]
    pub kind: i32,
    /// In a function's body, the attribute of the call that this one stands for.
    #[prost(string, tag = 21)]
    pub reference: String,
    #[prost(message, optional, boxed, tag = 22)]
    pub sparse_tensor: Option<Box<SparseTensor>>,
}

#[derive(Message)]
pub struct ValueInfo {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(message, optional, tag = 2)]
    pub declared: Option<Type>,
}

/// Sequences, maps and optionals have other fields.
#[derive(Message)]
pub struct Type {
    #[prost(message, optional, tag = 1)]
    pub tensor: Option<TensorType>,
}

#[derive(Message)]
pub struct TensorType {
    #[prost(int32, tag = 1)]
    pub element: i32,
    #[prost(message, optional, tag = 2)]
    pub shape: Option<Shape>,
}

#[derive(Message)]
pub struct Shape {
    #[prost(message, repeated, tag = 1)]
    pub dimensions: Vec<Dimension>,
}

#[derive(Message)]
pub struct Dimension {
    #[prost(int64, optional, tag = 1)]
    pub size: Option<i64>,
    #[prost(string, tag = 2)]
    pub name: String,
}

#[derive(Message)]
pub struct SparseTensor {
    #[prost(message, required, tag = 1)]
    pub values: Tensor,
    #[prost(message, required, tag = 2)]
    pub indices: Tensor,
    #[prost(int64, repeated, tag = 3)]
    pub shape: Vec<i64>,
}

#[derive(Message)]
pub struct Entry {
    #[prost(string, tag = 1)]
    pub key: String,
    #[prost(string, tag = 2)]
    pub value: String,
}

#[derive(Message)]
pub struct TensorFields {
    #[prost(int64, repeated, tag = 1)]
    pub shape: Vec<i64>,
    #[prost(int32, tag = 2)]
    pub element: i32,
    #[prost(float, repeated, tag = 4)]
    pub floats: Vec<f32>,
    /// The elements, or their bits, of every type of at most 32 bits but `f32` and `u32`.
    #[prost(int32, repeated, tag = 5)]
    pub narrow: Vec<i32>,
    #[prost(int64, repeated, tag = 7)]
    pub signed: Vec<i64>,
    #[prost(string, tag = 8)]
    pub name: String,
    #[prost(double, repeated, tag = 10)]
    pub doubles: Vec<f64>,
    #[prost(uint64, repeated, tag = 11)]
    pub unsigned: Vec<u64>,
    #[prost(message, repeated, tag = 13)]
    pub external: Vec<Entry>,
    #[prost(bool, tag = 14)]
    pub is_external: bool,
}

/// A `TensorProto`. Its bulk is only located while the file is decoded, so that it can then be
/// read straight into its array.
#[derive(Debug, Default)]
pub struct Tensor {
    pub fields: TensorFields,
    /// The fields that are little-endian elements: how far before the end of the file each
    /// starts, and its length.
    pub spans: Vec<(usize, usize)>,
    pub array: Option<Array>,
}

impl Message for Tensor {
    fn merge_field(
        &mut self,
        tag: u32,
        wire: WireType,
        file: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        // `raw_data`, and packed `float_data` and `double_data`.
        if wire != WireType::LengthDelimited || ![4, 9, 10].contains(&tag) {
            return self.fields.merge_field(tag, wire, file, context);
        }
        let length = prost::decode_length_delimiter(&mut *file)?;
        self.spans.push((file.remaining(), length));
        // A length that overruns the file is reported when the span is read.
        file.advance(length.min(file.remaining()));
        Ok(())
    }

    fn encode_raw(&self, buffer: &mut impl BufMut) {
        self.fields.encode_raw(buffer);
    }

    fn encoded_len(&self) -> usize {
        self.fields.encoded_len()
    }

    fn clear(&mut self) {
        *self = Self::default();
    }
}

/// An operator's name with its domain, unless that is the default one.
fn qualified(domain: &str, name: &str) -> String {
    match domain {
        "" | "ai.onnx" => name.to_owned(),
        _ => format!("{domain}.{name}"),
    }
}

impl Node {
    pub fn qualified_operator(&self) -> String {
        qualified(&self.domain, &self.operator)
    }

    pub fn graphs(&self) -> impl Iterator<Item = &Graph> {
        self.attributes
            .iter()
            .filter_map(|attribute| attribute.graph.as_deref())
    }
}

impl Function {
    pub fn qualified_name(&self) -> String {
        qualified(&self.domain, &self.name)
    }
}

/// The version of the default domain.
pub fn default_opset(opsets: &[Opset]) -> Option<i64> {
    opsets
        .iter()
        .find(|opset| qualified(&opset.domain, "").is_empty())
        .map(|opset| opset.version)
}
