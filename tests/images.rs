//! The embedded caption model and tesseract, on real images.

use crate::support::media::{OCR, SCREENSHOT, SHOWN, from_python, screenshot};
use crate::support::*;

fn edited_screenshot(edit: &str) -> Vec<u8> {
    from_python(&format!(
        "from PIL import Image, ImageOps\nimage = Image.open({SCREENSHOT:?})\n{edit}"
    ))
}

#[tokio::test]
async fn a_photograph_gets_a_caption_even_with_no_tesseract() {
    // Rachel Michetti's photograph, under CC0, as scikit-image ships it.
    let photograph = from_python(
        "from importlib.metadata import distribution\n\
         out.write(distribution('scikit-image').locate_file('skimage/data/coffee.png').read_bytes())",
    );
    let (agent, folder) = (Agent::text_only().await, tempfile::tempdir().unwrap());
    std::fs::write(folder.path().join("modalgate.toml"), agent.config("")).unwrap();
    let proxy = Proxy::launch(folder.into(), modalgate().env("PATH", "")).await;
    assert_has(&proxy.transcript(file("image/png", &photograph)).await, "cup of coffee");
}

#[tokio::test]
async fn text_is_read_in_every_format_and_orientation() {
    let proxy = Proxy::before(&Agent::text_only().await, OCR).await;
    let sideways =
        "exif = Image.Exif()\nexif[0x0112] = 3\nimage.rotate(180).save(out, 'JPEG', exif=exif)";
    let transparent = "ink = Image.new('RGBA', image.size)\nink.putalpha(ImageOps.invert(image.convert('L')))\nink.save(out, 'PNG')";
    let cases = [
        ("image/jpg", "image.save(out, 'JPEG')"),
        ("image/jpeg", "image.convert('CMYK').save(out, 'JPEG', progressive=True)"),
        ("image/jpeg", sideways),
        ("image/webp", "image.save(out, 'WEBP')"),
        ("image/gif", "image.save(out, 'GIF')"),
        ("image/png", transparent),
    ];
    for (media_type, edit) in cases {
        println!("{edit}");
        assert_has(&proxy.transcript(file(media_type, &edited_screenshot(edit))).await, SHOWN);
    }
    let blank = edited_screenshot("Image.new('RGB', (1, 1)).save(out, 'PNG')");
    assert_has(&proxy.transcript(file("image/png", &blank)).await, "no readable text");
}

#[tokio::test]
async fn a_corrupt_or_oversized_image_is_refused_before_any_model_loads() {
    let proxy = Proxy::before(&Agent::text_only().await, "").await;
    let bomb = edited_screenshot("Image.new('1', (20000, 20000)).save(out, 'PNG')");
    let jpeg = edited_screenshot("image.save(out, 'JPEG')");
    let cases: [(&[u8], &str); 4] = [
        (&jpeg[..jpeg.len() / 2], "truncated"),
        (b"no image", "cannot decode the image"),
        (&screenshot()[..2000], "cannot decode the image"),
        (&bomb, "20000×20000"),
    ];
    for (image, cause) in cases {
        proxy.send(&[file("image/png", image)]).await.assert_error(-32005, cause);
    }
    assert!(!proxy.log().concat().contains("model loaded"));
}

#[tokio::test]
async fn pictures_take_turns_within_the_limit_on_decoded_media() {
    let agent = Agent::accepting(&["image/jpeg"]).await;
    let more = "settings = { convert = true, max_side = 64 }\n[limits]\ndecoded = '140MB'";
    let proxy = Proxy::before(&agent, more).await;
    let picture = |side: u32| {
        file(
            "image/png",
            &edited_screenshot(&format!("Image.new('RGBA', ({side}, {side})).save(out, 'PNG')")),
        )
    };
    proxy.send(&[picture(4500)]).await.assert_error(-32005, "limits.decoded");
    let before = proxy.peak_bytes();
    assert_eq!(proxy.send(&vec![picture(4000); 3]).await.received().len(), 3);
    let grown = proxy.peak_bytes() - before;
    assert!(grown < 120_000_000, "{grown} bytes, for pictures of 64 MB each");
}

#[tokio::test]
async fn a_picture_of_16_bits_takes_no_more_memory_than_one_of_8() {
    let peak = async |mode: &str| {
        let picture = from_python(&format!(
            "from PIL import Image\nImage.new({mode:?}, (8000, 8000)).save(out, 'PNG')"
        ));
        let proxy = Proxy::before(&Agent::text_only().await, OCR).await;
        proxy.send(&[file("image/png", &picture)]).await.received();
        proxy.peak_bytes()
    };
    let (narrow, wide) = (peak("L").await, peak("I;16").await);
    assert!(wide < narrow + (24 << 20), "{wide} against {narrow}");
}
