// Windows over contiguous NCHW images, which are stored as S and computed in T.

struct Axis {
    i64 size, kernel, stride, dilation, before, windows;

    i64 pixel(i64 window, i64 tap) const { return window * stride + tap * dilation - before; }
    bool holds(i64 pixel) const { return pixel >= 0 && pixel < size; }

    // The first tap that is not in the leading padding.
    i64 first_tap(i64 window) const {
        const i64 start = pixel(window, 0);
        return start < 0 ? (dilation - 1 - start) / dilation : 0;
    }

    // From the first tap on: whether this one is in the kernel, and short of the trailing padding.
    bool reaches(i64 window, i64 tap) const { return tap < kernel && pixel(window, tap) < size; }

    // The window whose `tap` meets `pixel`, or -1.
    i64 window_at(i64 pixel, i64 tap) const {
        i64 window = pixel + before - tap * dilation;
        if (window < 0 || (stride > 1 && peel(window, stride))) return -1;
        return window < windows ? window : -1;
    }
};

struct Windows {
    i64 batch, channels;
    Axis down, across;
};

// Columns are (channels, taps down, taps across, batch, windows down, windows across).
KERNEL unfold(i64 elements, const Windows w, const S* images, S* columns) {
    const Axis down = w.down, across = w.across;
    const i64 width = w.batch * down.windows * across.windows;
    EACH(i, elements) {
        i64 channel = i;
        const i64 column = peel(channel, width);
        i64 image = column;
        const i64 x = peel(image, across.windows), y = peel(image, down.windows);
        const S* plane = images + (image * w.channels + channel) * down.size * across.size;
        i64 at = channel * down.kernel * across.kernel * width + column;
        for (i64 u = 0; u < down.kernel; ++u)
            for (i64 v = 0; v < across.kernel; ++v, at += width) {
                const i64 row = down.pixel(y, u), place = across.pixel(x, v);
                const bool is_inside = down.holds(row) && across.holds(place);
                columns[at] = is_inside ? plane[row * across.size + place] : S(0);
            }
    }
}

// The adjoint of `unfold`.
KERNEL fold(i64 elements, const Windows w, const S* columns, S* images) {
    const Axis down = w.down, across = w.across;
    EACH(i, elements) {
        i64 image = i;
        const i64 place = peel(image, across.size), row = peel(image, down.size);
        const i64 channel = peel(image, w.channels);
        T total = 0;
        for (i64 u = 0; u < down.kernel; ++u) {
            const i64 y = down.window_at(row, u);
            for (i64 v = 0; y >= 0 && v < across.kernel; ++v) {
                const i64 x = across.window_at(place, v);
                const i64 tap = (channel * down.kernel + u) * across.kernel + v;
                const i64 line = (tap * w.batch + image) * down.windows + y;
                if (x >= 0) total += T(columns[line * across.windows + x]);
            }
        }
        images[i] = S(total);
    }
}

KERNEL max_pool_indices(i64 elements, const Windows w, const S* images, i64 sign, i64* indices) {
    const Axis down = w.down, across = w.across;
    EACH(i, elements) {
        i64 plane = i, argmax = -1;
        const i64 x = peel(plane, across.windows), y = peel(plane, down.windows);
        T best = 0;
        for (i64 u = down.first_tap(y); down.reaches(y, u); ++u)
            for (i64 v = across.first_tap(x); across.reaches(x, v); ++v) {
                const i64 position = down.pixel(y, u) * across.size + across.pixel(x, v);
                const T value = T(sign) * T(images[plane * down.size * across.size + position]);
                if (argmax < 0 || (!(value <= best) && best == best)) {
                    best = value;
                    argmax = position;
                }
            }
        indices[i] = argmax;
    }
}

KERNEL pick_pixels(
    i64 elements, i64 windows, i64 area, const S* images, const i64* indices, S* pixels
) {
    EACH(i, elements) pixels[i] = images[i / windows * area + indices[i]];
}

// Chains together the windows that each pixel won. `heads` starts as -1, which ends a chain.
KERNEL chain_indices(
    i64 elements, i64 windows, i64 area, const i64* indices, i64* heads, i64* links
) {
    EACH(i, elements) links[i] = atomicExch((u64*)heads + i / windows * area + indices[i], u64(i));
}

// A chain is short but in any order, so each pass along it finds the next window in order.
KERNEL place_pixels(i64 elements, const S* pixels, const i64* heads, const i64* links, S* images) {
    EACH(i, elements) {
        T total = 0;
        for (i64 last = -1;;) {
            i64 next = -1;
            for (i64 j = heads[i]; j >= 0; j = links[j])
                if (j > last && (next < 0 || j < next)) next = j;
            if (next < 0) break;
            total += T(pixels[next]);
            last = next;
        }
        images[i] = S(total);
    }
}
