//! Writes small ONNX files, with no help from the importer's own messages.

use tensorplan::{Array, DType, Device, Element, Program, Result};
use tensorplan_tests::devices;

/// The fields of a protobuf message.
#[derive(Clone, Default)]
pub struct Message(pub Vec<u8>);

impl Message {
    fn varint(mut self, mut value: u64) -> Self {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
        self
    }

    pub fn integer(self, field: u64, value: i64) -> Self {
        self.varint(field << 3).varint(value as u64)
    }

    pub fn integers(self, field: u64, values: &[i64]) -> Self {
        values
            .iter()
            .fold(self, |message, &value| message.integer(field, value))
    }

    pub fn bytes(self, field: u64, bytes: impl AsRef<[u8]>) -> Self {
        let mut message = self
            .varint(field << 3 | 2)
            .varint(bytes.as_ref().len() as u64);
        message.0.extend(bytes.as_ref());
        message
    }

    /// A field for each word.
    pub fn words(self, field: u64, words: &str) -> Self {
        words
            .split_whitespace()
            .fold(self, |message, word| message.bytes(field, word))
    }
}

impl AsRef<[u8]> for Message {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

fn code(dtype: DType) -> i64 {
    use DType::*;
    1 + [F32, U8, I8, U16, I16, I32, I64]
        .iter()
        .position(|&known| known == dtype)
        .unwrap() as i64
}

pub fn array<T: Element>(elements: &[T], shape: &[usize]) -> Array {
    Array::new(elements, shape).unwrap()
}

pub fn vector<T: Element>(elements: &[T]) -> Array {
    array(elements, &[elements.len()])
}

/// A tensor with no data yet.
pub fn tensor(name: &str, code: i64, shape: &[i64]) -> Message {
    Message::default()
        .integers(1, shape)
        .integer(2, code)
        .bytes(8, name)
}

/// A node, from text such as `y = Add x w`. The operator may have a domain.
pub fn node(text: &str) -> Message {
    let (outputs, call) = text.split_once(" = ").unwrap();
    let (operator, inputs) = call.split_once(' ').unwrap_or((call, ""));
    let (domain, operator) = operator.rsplit_once('.').unwrap_or(("", operator));
    Message::default()
        .words(1, inputs)
        .words(2, outputs)
        .bytes(4, operator)
        .bytes(7, domain)
}

/// Attributes of a node.
impl Message {
    fn attribute(self, name: &str, kind: i64, value: Self) -> Self {
        self.bytes(5, value.bytes(1, name).integer(20, kind))
    }

    pub fn with_integer(self, name: &str, value: i64) -> Self {
        self.attribute(name, 2, Self::default().integer(3, value))
    }

    pub fn with_integers(self, name: &str, values: &[i64]) -> Self {
        self.attribute(name, 7, Self::default().integers(8, values))
    }

    pub fn with_text(self, name: &str, value: &str) -> Self {
        self.attribute(name, 3, Self::default().bytes(4, value))
    }

    pub fn with_graph(self, name: &str, graph: Graph) -> Self {
        self.attribute(name, 5, Self::default().bytes(6, graph.0))
    }
}

#[derive(Clone, Default)]
pub struct Graph(pub Message);

impl Graph {
    fn port(self, field: u64, name: &str, dtype: DType, shape: &str) -> Self {
        let size = |word: &str| {
            word.parse()
                .map_or(Message::default().bytes(2, word), |size| {
                    Message::default().integer(1, size)
                })
        };
        let shape = shape
            .split_whitespace()
            .fold(Message::default(), |shape, word| shape.bytes(1, size(word)));
        let declared = Message::default().bytes(
            1,
            Message::default().integer(1, code(dtype)).bytes(2, shape),
        );
        Self(
            self.0
                .bytes(field, Message::default().bytes(1, name).bytes(2, declared)),
        )
    }

    /// The shape is words, each a number or a name.
    pub fn input(self, name: &str, dtype: DType, shape: &str) -> Self {
        self.port(11, name, dtype, shape)
    }

    pub fn output(self, name: &str) -> Self {
        self.port(12, name, DType::F32, "")
    }

    pub fn initializer(self, tensor: Message) -> Self {
        Self(self.0.bytes(5, tensor))
    }

    pub fn constant(self, name: &str, value: Array) -> Self {
        let shape = Vec::from_iter(value.shape().iter().map(|&size| size as i64));
        self.initializer(tensor(name, code(value.dtype()), &shape).bytes(9, value.bytes()))
    }

    pub fn node(self, node: Message) -> Self {
        Self(self.0.bytes(1, node))
    }

    /// Nodes with no attributes, separated by semicolons.
    pub fn nodes(self, text: &str) -> Self {
        text.split(';')
            .fold(self, |graph, text| graph.node(node(text.trim())))
    }

    /// The whole file, with `y` as its last output.
    pub fn file(self, opset: i64) -> Message {
        Message::default()
            .integer(1, 10)
            .bytes(7, self.output("y").0)
            .bytes(8, Message::default().integer(2, opset))
    }

    pub fn program(self) -> Result<Program> {
        Program::from_bytes(&self.file(23).0)
    }

    pub fn run(self, inputs: &[Array]) -> Array {
        devices::run(&self.program().unwrap(), &Device::portable(), inputs)
            .unwrap()
            .remove(0)
    }
}

/// A graph of one node, whose inputs `a`, `b` and so on suit these arrays.
pub fn single(node: Message, inputs: &[Array]) -> Graph {
    let declare = |graph: Graph, (name, input): (char, &Array)| {
        graph.input(
            &name.to_string(),
            input.dtype(),
            &String::from_iter(input.shape().iter().map(|size| format!("{size} "))),
        )
    };
    ('a'..)
        .zip(inputs)
        .fold(Graph::default(), declare)
        .node(node)
}

pub fn reals(array: &Array) -> Vec<f64> {
    array.scalars().map(|value| value.real()).collect()
}

#[track_caller]
pub fn assert_refused<T>(result: Result<T>, cause: &str) {
    let message = result.err().expect("it is not refused").to_string();
    assert!(message.contains(cause), "{message}");
}
