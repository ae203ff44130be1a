//! Images against Pillow, and sounds against what SciPy and libsndfile were given.

use crate::echo::Echo;

#[test]
fn every_kind_of_png_gives_the_pixels_that_pillow_shows() {
    let echo = Echo::new();
    for (model, file, name) in [
        ("u8[1,6,8,3]", "rgb.png", "rgb"),
        ("f32[batch,height,width,3]", "opaque.png", "rgb"),
        ("f32[6,8,3]", "sideways.png", "rgb"),
        ("u8[1,6,8,3]", "rgb.png --bgr", "bgr"),
        ("u8[1,6,8,3]", "palette.png", "palette"),
        ("u8[1,6,8,4]", "clear.png", "rgba"),
        ("u8[1,6,8,3]", "clear.png --background white", "on_white"),
        ("u8[1,6,8,3]", "clear.png --background none", "rgb"),
        ("u8[1,6,8,3]", "grey.png", "grey_rgb"),
        ("u8[1,6,8,1]", "rgb.png --mono", "grey"),
        ("f32[1,1,6,8]", "grey.png", "grey"),
        ("f32[batch,6,8]", "grey.png", "grey"),
        ("f32[batch,48]", "bilevel.png", "bilevel"),
        ("i8[1,6,8,3]1,-128", "rgb.png", "signed"),
    ] {
        echo.takes(model)
            .reads(&format!("{file} --pixel-range 0..255"), name);
    }
}

#[test]
fn pixels_are_scaled_as_stated() {
    let echo = Echo::new();
    let imagenet = "rgb.png --pixel-range 0..1 --mean 0.485,0.456,0.406 --std 0.229,0.224,0.225";
    echo.takes("f32[1,3,6,8]").reads(imagenet, "normalized");
    echo.takes("f32[batch,num_channels,height,width]")
        .reads(imagenet, "normalized");
    echo.takes("f32[n,a,b,c]")
        .reads(&format!("{imagenet} --layout nchw"), "normalized");
    echo.takes("f32[6,8]")
        .reads("deep.png --pixel-range -1..1", "deep");
    echo.takes("i8[1,6,8,3]0.003921569,-128")
        .reads("rgb.png --pixel-range 0..1", "signed")
        .reads(
            "rgb.png --pixel-range x=-128..127 --pixel-range 0..9 --values stored",
            "signed",
        );
}

#[test]
fn jpegs_and_resized_images_are_within_rounding_of_pillows() {
    let echo = Echo::new();
    for (model, file, name, levels) in [
        ("f32[6,8,3]", "progressive.JPG", "progressive", 2.0),
        ("f32[6,8,3]", "sideways.jpg", "sideways_jpeg", 2.0),
        ("f32[6,8,3]", "cmyk.jpg", "cmyk", 2.0),
        ("f32[6,8,1]", "grey.jpg", "grey_jpeg", 1.0),
        (
            "f32[1,11,5,3]",
            "rgb.png --resize stretch",
            "stretched",
            1.0,
        ),
        (
            "f32[1,3,3,3]",
            "rgb.png --resize crop --layout nhwc",
            "cropped",
            1.0,
        ),
    ] {
        echo.takes(model)
            .reads_within(&format!("{file} --pixel-range 0..255"), name, levels);
    }
}

#[test]
fn stray_bytes_around_a_jpegs_headers_do_no_harm() {
    let echo = Echo::new();
    let whole = echo.0.read("grey.jpg");
    let tables = whole
        .windows(2)
        .position(|marker| marker == [0xff, 0xdb])
        .unwrap();
    echo.0.write(
        "stray.jpg",
        &[&whole[..tables], &[0; 5], &whole[tables..], b"trailer"].concat(),
    );
    echo.takes("f32[6,8]")
        .reads_within("stray.jpg --pixel-range 0..255", "grey_jpeg", 1.0);
}

#[test]
fn nothing_about_an_image_is_guessed() {
    let echo = Echo::new();
    echo.takes("f32[1,6,8,3]")
        .refuses("rgb.png", &["rgb.png", "--pixel-range"]);
    for (model, file, cause) in [
        ("f32[1,6,8,3]", "clear.png", "transparent pixels"),
        ("f32[1,6,8,1]", "rgb.png", "--mono"),
        (
            "f32[1,8,6,3]",
            "rgb.png",
            "this is 8 wide and 6 high; pass --resize",
        ),
        ("f32[n,a,b,c]", "rgb.png", "--layout"),
        ("f32[1,6,8,5]", "rgb.png", "no axis for an image's channels"),
        (
            "f32[1,6,8,3]",
            "rgb.png --mean 1,2",
            "2 numbers, for 3 channels",
        ),
        ("f32[1,6,8,3]", "rgb.png --std 0", "above zero"),
        ("i8[1,6,8,3]", "rgb.png", "outside the range of i8"),
    ] {
        echo.takes(model)
            .refuses(&format!("{file} --pixel-range 0..255"), &[cause]);
    }
}

#[test]
fn every_encoding_of_a_sound_gives_the_same_samples() {
    let echo = Echo::new();
    for file in ["u8", "i16", "i24", "i32", "f32", "f64", "twice", "piped"] {
        echo.takes("f32[batch,time]")
            .reads(&format!("{file}.wav --full-scale 1"), "mono");
        assert_eq!(echo.output(0).shape(), [1, 20]);
        echo.takes("i16[20,1]")
            .reads(&format!("{file}.wav --full-scale 32768"), "samples");
    }
}

#[test]
fn channels_length_and_rate_change_only_as_stated() {
    let echo = Echo::new();
    let stereo = "stereo.wav --full-scale 1";
    echo.takes("f32[1,20,2]").reads(stereo, "stereo");
    echo.takes("f32[batch,2,time]").reads(stereo, "planar");
    echo.takes("f32[batch,20]")
        .reads(&format!("{stereo} --mono --sample-rate 16000"), "mixed")
        .refuses(stereo, &["2 channels", "--mono"])
        .refuses("i16.wav", &["--full-scale"])
        .refuses(
            "i16.wav --full-scale 1 --sample-rate 8000",
            &["16000 Hz, not 8000"],
        );
    for (model, name) in [("f32[batch,25]", "padded"), ("f32[1,12,1]", "trimmed")] {
        echo.takes(model)
            .reads("i16.wav --full-scale 32768 --pad-or-trim", name)
            .refuses("i16.wav --full-scale 1", &["20 samples", "--pad-or-trim"]);
    }
}

#[test]
fn truncated_files_are_refused_and_damaged_ones_never_panic() {
    let (echo, mut random) = (Echo::new(), fastrand::Rng::with_seed(0));
    for (model, file, option) in [
        ("f32[6,8,3]", "rgb.png", " --pixel-range 0..1"),
        ("f32[6,8,3]", "sideways.jpg", " --pixel-range 0..1"),
        ("f32[6,8,3]", "progressive.JPG", " --pixel-range 0..1"),
        ("f32[time]", "i16.wav", " --full-scale 1"),
        ("f32[time]", "i24.wav", " --full-scale 1"),
        ("f32[4,3]", "named.npz", ""),
        ("f32[4,3]", "named.safetensors", ""),
        ("f32[4,3]", "f64.npy", ""),
    ] {
        let (whole, name) = (echo.0.read(file), format!("bad_{file}"));
        echo.0.write(&name, &whole[..whole.len() - 24]);
        echo.takes(model)
            .refuses(&format!("{name}{option}"), &[&name, "truncated"]);
        for _ in 0..25 {
            let mut bytes = whole.clone();
            bytes[random.usize(..whole.len())] = random.u8(..);
            echo.0.write(&name, &bytes);
            let outcome = echo.0.call(&format!("run echo.tpp --input {name}{option}"));
            assert!(outcome.status <= 1, "{file}: {}", outcome.stderr);
        }
    }
}
