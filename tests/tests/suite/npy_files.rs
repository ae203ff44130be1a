//! `.npy` files, against bytes laid out by NumPy's format description.

use tensorplan::{Array, npy};
use tensorplan_tests::cases;

fn file(version: u8, header: &str, data: &[u8]) -> Vec<u8> {
    let length = (header.len() as u32 + 1).to_le_bytes();
    [
        b"\x93NUMPY",
        &[version, 0][..],
        &length[..if version == 1 { 2 } else { 4 }],
        header.as_bytes(),
        b"\n",
        data,
    ]
    .concat()
}

#[test]
fn byte_order_axis_order_and_version_do_not_change_the_array() {
    let expected = Array::new(&[1i16, 2, 3, 4, 5, 6], &[2, 3]).unwrap();
    let plain = file(
        1,
        "{'descr': '<i2', 'fortran_order': False, 'shape': (2, 3), }",
        &[1, 0, 2, 0, 3, 0, 4, 0, 5, 0, 6, 0],
    );
    let other = file(
        3,
        "{'descr': '>i2', 'fortran_order': True, 'shape': (2L, 3L), }",
        &[0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 0, 6],
    );
    assert_eq!(
        [plain, other].map(|file| npy::decode(&file).unwrap()),
        [expected.clone(), expected]
    );
}

#[test]
fn what_numpy_wrote_survives_a_round_trip() {
    let (array, mut written) = (cases::digits().inputs().remove(0), Vec::new());
    npy::encode(&array, &mut written).unwrap();
    assert_eq!(npy::decode(&written).unwrap(), array);
}

#[test]
fn faults_are_named() {
    let message = |header, data| npy::decode(&file(1, header, data)).unwrap_err().to_string();
    assert!(
        message(
            "{'descr': '|i1', 'fortran_order': False, 'shape': (3,), }",
            &[1, 2]
        )
        .contains("takes 3 bytes, but there are 2")
    );
    assert!(
        message(
            "{'descr': '<U1', 'fortran_order': False, 'shape': (1,), }",
            &[0; 4]
        )
        .contains("not a number type")
    );
    assert!(
        npy::decode(b"1,2,3")
            .unwrap_err()
            .to_string()
            .contains("not a NumPy")
    );
}
