//! CSV files and their relatives.

use crate::echo::Echo;

#[test]
fn what_numpy_and_pandas_write_gives_the_same_table() {
    let echo = Echo::new();
    for model in ["f32[1,4,3]", "f32[batch,3]"] {
        for file in [
            "savetxt.txt",
            "pandas.csv",
            "pandas_numbered.csv",
            "pandas_numbered_no_index.csv --header-rows 1",
            "pandas_dated.csv",
            "pandas_dated.csv --columns 2-4",
            "pandas_dated.csv --columns x,y,température",
            "utf8_bom.csv --columns x,2-",
            "utf16.txt",
            "french.csv",
            "quoted_commas.csv",
        ] {
            echo.takes(model).reads(file, "table");
        }
    }
    echo.refuses(
        "pandas_numbered_no_index.csv",
        &["line 1 could be data", "--header-rows"],
    );
    echo.takes("f32[batch,5]").refuses(
        "pandas_dated.csv",
        &["line 2, column 1", "2024-01-01", "--columns"],
    );
    echo.takes("f32[4,3]")
        .reads("pandas_numbered_no_index.csv", "table");
    echo.takes("i64[1,length]").reads("ids.csv", "ids");
    echo.takes("i64[batch,length]")
        .refuses("ids.csv", &["[1, 7]", "[7, 1]", "--dim"]);
}

#[test]
fn tables_as_people_type_them_give_the_same_numbers() {
    let echo = Echo::new();
    echo.takes("f64[1,3,2]");
    for text in [
        "1.5,-2\n3,4000.25\n5,6",
        "1.5,-2,3,4000.25,5,6",
        "1.5\n-2\n3\n4000.25\n5\n6\n",
        "1.5, -2\r3, 4000.25\r5, 6\r",
        "  1.5   -2\n  3.0   4000.25\n  +5    6e0\n",
        "a|b\n1.5|-2\n3|4000.25\n5|6",
        "Run 7\n\nleft,right,,\nm/s,m/s\n1.5,-2,\n,,\n3,\"4,000.25\",\n5,6,\n\n",
        "sep=;\n1,5;−2\n3;4.000,25\n5;6",
        "1,5\t-2\n3\t4\u{a0}000,25\n5\t6",
        "id,a,b\n1,1.5,-2\n2,3,4000.25\n3,5,6",
        "\"\",\"a\",\"b\"\n\"p\",1.5,-2\n\"q\",3,4000.25\n\"r\",5,6",
    ] {
        assert_eq!(
            echo.given(text).values("text.csv"),
            [1.5, -2.0, 3.0, 4000.25, 5.0, 6.0],
            "{text}"
        );
    }
    assert_eq!(
        echo.takes("bool[2]").given("TRUE,false").values("text.csv"),
        [1.0, 0.0]
    );
    let large = echo
        .takes("i64[]")
        .given("9007199254740993")
        .read("text.csv");
    assert_eq!(large.as_slice::<i64>().unwrap(), [(1 << 53) + 1]);
}

#[test]
fn doubts_and_faults_name_their_line_and_the_way_out() {
    let echo = Echo::new();
    echo.takes("f32[batch,2]");
    for (text, cause) in [
        ("a,b\n\n1,2\n3,\n", "line 4, column 2: a value is missing"),
        (
            "1,2\r\n\r\n3,4x\r\n",
            "line 3, column 2: \"4x\" is not a number",
        ),
        ("1,oops\n3,4", "line 1, column 2"),
        ("N/A,N/A\n3,4", "line 1, column 1"),
        ("1,2\n#DIV/0!,4", "line 2, column 1"),
        ("a,b\n1,2\na,b\n3,4", "line 3, column 1"),
        (
            "1.234;5\n6;7",
            "\"1.234\" could have decimals or thousands; pass --decimal",
        ),
        ("1\t1,234", "\"1,234\" could have decimals or thousands"),
        ("1,5;2.5", "\"2.5\" is not a number"),
        ("0,5,6", "1 rows of 3 numbers; --columns"),
        ("1,2,3,4", "1 rows of 4 numbers"),
        ("1,2,3\n4,5,6", "swapped"),
        ("a,b\n", "no rows of numbers"),
        ("1\x00,\x002\x00", "byte-order mark"),
    ] {
        echo.given(text).refuses("text.csv", &["text.csv", cause]);
    }
    echo.given("1.234;5")
        .refuses("text.csv --columns c,d", &["0 columns are named \"c\""]);
    assert_eq!(echo.values("text.csv --decimal comma"), [1234.0, 5.0]);
    echo.takes("f32[1,length]")
        .given("1\n2\n\n4")
        .refuses("text.csv", &["line 3", "missing"]);
    echo.given("level\nabout 0.5\n2")
        .refuses("text.csv", &["line 2, column 1"]);
    echo.takes("f32[1,2]")
        .given("1,5\n2,25")
        .refuses("text.csv", &["--decimal comma"]);
    assert_eq!(echo.values("text.csv --decimal comma"), [1.5, 2.25]);
}

#[test]
fn any_mix_of_habits_gives_the_numbers_that_were_written() {
    let (echo, mut random) = (Echo::new(), fastrand::Rng::with_seed(0));
    for _ in 0..100 {
        let (rows, columns) = (random.usize(1..6), random.usize(2..5));
        let numbers =
            Vec::from_iter((0..rows * columns).map(|_| f64::from(random.i16(..)) / 4.0 + 0.0625));
        let (delimiter, mark) = random
            .choice([
                (",", "."),
                (", ", "."),
                (";", ","),
                (";", "."),
                ("\t", ","),
                (" ", "."),
            ])
            .unwrap();
        let (has_header, quote) = (
            random.bool(),
            if delimiter.len() == 1 && random.bool() {
                "\""
            } else {
                ""
            },
        );
        let has_index = has_header && delimiter != " " && random.bool();
        let line = |label: String, cells: Vec<String>| {
            let cells = has_index.then_some(label).into_iter().chain(cells);
            Vec::from_iter(cells.map(|cell| format!("{quote}{cell}{quote}"))).join(delimiter)
        };
        let names = Vec::from_iter((0..columns).map(|column| format!("c{column}")));
        let mut lines = Vec::from_iter(has_header.then(|| line(String::new(), names)));
        for (index, row) in numbers.chunks(columns).enumerate() {
            let cells = row
                .iter()
                .map(|number| number.to_string().replace('.', mark));
            lines.push(line(index.to_string(), cells.collect()));
        }
        let text = random.choice(["", "\u{feff}"]).unwrap().to_owned()
            + &lines.join(random.choice(["\n", "\r\n", "\n\n"]).unwrap());
        let got = echo
            .takes(&format!("f32[batch,{columns}]"))
            .given(&text)
            .values("text.csv");
        assert_eq!(got, numbers, "{text}");
    }
}
