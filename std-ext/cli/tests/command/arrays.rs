//! Arrays, archives and raw bytes; dtypes, shapes and quantisation.

use crate::echo::{Echo, expected, reals};
use tensorplan::{Array, DType, Element, Program, Tensor, npy, shape};

fn save<T: Element>(echo: &Echo, elements: &[T], shape: &[usize]) {
    npy::save(
        echo.0.0.path().join("own.npy"),
        &Array::new(elements, shape).unwrap(),
    )
    .unwrap();
}

#[test]
fn numpys_own_dtypes_and_orders_and_a_missing_batch_axis_are_accepted() {
    let echo = Echo::new();
    for model in [
        "f32[4,3]",
        "f32[1,4,3]",
        "f32[batch,4,3,1]",
        "f32[batch,time,3]",
    ] {
        for file in [
            "f64.npy",
            "big_fortran_v3.npy",
            "f32.bin",
            "f64.raw --raw-dtype f64",
        ] {
            let dimension = if model.contains("time") {
                " --dim batch=1"
            } else {
                ""
            };
            echo.takes(model)
                .reads(&format!("{file}{dimension}"), "table");
        }
    }
    echo.takes("i32[batch,length]").reads("ids.npy", "ids");
    assert_eq!(echo.output(0).shape(), [1, 7]);
}

#[test]
fn what_would_change_a_value_or_its_place_is_refused() {
    let echo = Echo::new();
    echo.takes("i32[4,3]")
        .refuses("f64.npy", &["f64.npy", "element 0", "not a whole number"]);
    echo.takes("i8[7]")
        .refuses("ids.npy", &["outside the range of i8"]);
    echo.takes("bool[7]")
        .refuses("ids.npy", &["outside the range of bool"]);
    echo.takes("f32[1,3,4]").refuses(
        "f64.npy",
        &["f32[1, 3, 4]", "[4, 3]", "moveaxis(array, 0, 1)"],
    );
    echo.takes("f32[2]")
        .refuses("objects.npy", &["not a number type"]);
    echo.takes("f32[4,3]")
        .refuses("f64.raw", &["96 bytes make 24 of f32", "--raw-dtype"]);
    echo.takes("f32[batch,time,3]")
        .refuses("f32.bin", &["[1, 4, 3]", "[4, 1, 3]", "--dim"]);
    save(&echo, &[1.0, 1e300], &[2]);
    echo.takes("f32[2]").refuses(
        "own.npy",
        &["element 1", "1e300 is outside the range of f32"],
    );
    echo.0.write("book.xlsx", b"PK\x03\x04");
    echo.refuses("book.xlsx", &["a .xlsx file cannot be read", ".csv"]);
    echo.refuses("own.npy --pixel-range 0..1", &["images would do nothing"]);
    echo.refuses("own.npy --values z=real", &["no input \"z\""]);
}

#[test]
fn archives_go_by_name_or_by_numpys_order() {
    let echo = Echo::new();
    echo.takes("f32[4,3] i32[1,7]");
    for files in [
        "named.npz",
        "named.safetensors",
        "ordered.npz",
        "named.npz:x --input ordered.npz:arr_1",
        "y=named.npz --input f64.npy",
        "y=ids.csv --input named.npz",
    ] {
        echo.reads(files, "table");
        assert_eq!(reals(&echo.output(1)), expected("ids"));
    }
    assert!(
        echo.notes("named.npz")
            .contains("not used: named.npz:label")
    );
    echo.refuses(
        "x=ordered.npz",
        &["no array \"x\"", "arr_1", "x=ordered.npz:ARRAY"],
    );
    echo.refuses("expected.npz", &["\"x\" is missing", "expected.npz:table"]);
    echo.refuses("named.npz:z", &["no array \"z\"", "label"]);
    echo.refuses("named.npz --input named.safetensors", &["two archives"]);
    echo.0
        .succeeds("verify echo.tpp --input ordered.npz --expect named.safetensors");
}

#[test]
fn floats_are_quantised_with_ties_away_from_zero_and_outputs_dequantised() {
    let echo = Echo::new();
    echo.takes("i8[6]0.5,-3");
    save(&echo, &[0.0, 0.25, -0.25, 1.2, 70.0, -70.0], &[6]);
    assert_eq!(
        echo.values("own.npy"),
        [-3.0, -2.0, -4.0, -1.0, 127.0, -128.0]
    );
    assert!(
        echo.notes("own.npy")
            .contains("2 values were clipped to the range of \"x\", -62.5 to 65")
    );
    let dequantized = echo.read("own.npy --dequantize");
    assert_eq!(
        dequantized.as_slice::<f32>().unwrap(),
        [0.0, 0.5, -0.5, 1.0, 65.0, -62.5]
    );
    save(&echo, &[f32::NAN; 6], &[6]);
    echo.refuses("own.npy", &["element 0", "NaN"]);
}

#[test]
fn whole_numbers_for_a_quantised_input_need_a_word_unless_they_have_its_dtype() {
    let echo = Echo::new();
    echo.takes("i8[2]0.5,-3").given("4,10");
    save(&echo, &[4i64, 10], &[2]);
    for file in ["own.npy", "text.csv"] {
        echo.refuses(file, &["scale 0.5", "--values stored", "--values real"]);
        assert_eq!(echo.values(&format!("{file} --values stored")), [4.0, 10.0]);
        assert_eq!(echo.values(&format!("{file} --values x=real")), [5.0, 17.0]);
    }
    assert_eq!(echo.given("4,10.5").values("text.csv"), [5.0, 18.0]);
    save(&echo, &[4i8, 10], &[2]);
    assert_eq!(echo.values("own.npy"), [4.0, 10.0]);
}

#[test]
fn invented_ids_lie_in_their_table_and_invented_masks_hide_nothing() {
    let echo = Echo::new();
    let program = Program::trace(|program| {
        let table = program.input("table", DType::F32, [50, 4])?;
        let ids = program.input("ids", DType::I16, shape!["batch", "length"])?;
        let mask = program.input("attention_mask", DType::I64, shape!["batch", "length"])?;
        program.output("rows", &table.take(&ids.cast(DType::I64)?.div(&mask)?, 0)?);
        Ok(())
    });
    program
        .unwrap()
        .save(echo.0.0.path().join("ids.tpp"))
        .unwrap();
    echo.0
        .fails("verify ids.tpp", &["pass --dim batch=N --dim length=N"]);
    echo.0
        .succeeds("verify ids.tpp --dim batch=2 --dim length=64");
}

#[test]
fn precision_rounds_the_factors_of_products_on_hosts_only() {
    let echo = Echo::new();
    let program = Program::trace(|program| {
        let weights = Tensor::new(&[1.0f32 + 1.0 / 1024.0, 1.0, 0.0, 0.0], &[2, 2])?;
        let product = program.input("x", DType::F32, [1, 2])?.matmul(&weights)?;
        program.output("y", &product);
        Ok(())
    });
    program
        .unwrap()
        .save(echo.0.0.path().join("echo.tpp"))
        .unwrap();
    echo.given("1024,0");
    for (precision, first) in [("f32", 1025.0), ("f16", 1025.0), ("bf16", 1024.0)] {
        assert_eq!(
            echo.values(&format!("text.csv --precision {precision}")),
            [first, 1024.0]
        );
    }
    echo.refuses(
        "text.csv --precision f16 --device qemu:cortex-m4",
        &["--precision is for hosts"],
    );
}
