"""CityHash64 version 1.0 (by Geoff Pike and Jyrki Alakuijala), which CatBoost applies to labels."""

_MASK = 2**64 - 1
_K0, _K1 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273
_K2, _K3 = 0x9AE16A3B2F90404F, 0xC949D7C7509E6557
_PAIR_FACTOR = 0x9DDFEA08EB382D69


def cityhash64(data: bytes) -> int:
    size = len(data)
    method = _to_16 if size <= 16 else _to_32 if size <= 32 else _to_64 if size <= 64 else _long
    return method(data, size) & _MASK


def _word(data: bytes, start: int, size: int = 8) -> int:
    return int.from_bytes(data[start : start + size], "little")


def _rotate(value: int, bits: int) -> int:
    value &= _MASK
    return (value >> bits | value << (64 - bits)) & _MASK


def _mix(value: int) -> int:
    value &= _MASK
    return value ^ value >> 47


def _pair(low: int, high: int) -> int:
    first = _mix((low ^ high) * _PAIR_FACTOR)
    return _mix((high ^ first) * _PAIR_FACTOR) * _PAIR_FACTOR


def _to_16(data: bytes, size: int) -> int:
    if size > 8:
        last = _word(data, size - 8)
        return _pair(_word(data, 0), _rotate(last + size, size)) ^ last
    if size >= 4:
        return _pair(size + (_word(data, 0, 4) << 3), _word(data, size - 4, 4))
    if size:
        return _mix((data[0] + (data[size >> 1] << 8)) * _K2 ^ (size + (data[-1] << 2)) * _K3) * _K2
    return _K2


def _to_32(data: bytes, size: int) -> int:
    a, b = _word(data, 0) * _K1, _word(data, 8)
    c, d = _word(data, size - 8) * _K2, _word(data, size - 16) * _K0
    return _pair(_rotate(a - b, 43) + _rotate(c, 30) + d, a + _rotate(b ^ _K3, 20) - c + size)


def _to_64(data: bytes, size: int) -> int:
    def half(seed: int, start: int) -> tuple[int, int]:
        last = _word(data, start + 24)
        middle = seed + _word(data, start + 8)
        end = middle + _word(data, start + 16)
        turns = _rotate(seed + last, 52) + _rotate(seed, 37) + _rotate(middle, 7) + _rotate(end, 31)
        return end + last, turns

    v = half(_word(data, 0) + (size + _word(data, size - 16)) * _K0, 0)
    w = half(_word(data, 16) + _word(data, size - 32), size - 32)
    return _mix(_mix((v[0] + w[1]) * _K2 + (w[0] + v[1]) * _K0) * _K0 + v[1]) * _K2


def _block(data: bytes, start: int, a: int, b: int) -> tuple[int, int]:
    w, x, y, z = (_word(data, start + offset) for offset in (0, 8, 16, 24))
    total = a + w + x + y
    return total + z, _rotate(b + a + w + z, 21) + _rotate(total, 44) + a + w


def _long(data: bytes, size: int) -> int:
    y = _word(data, size - 16) ^ _K1
    v, w = _block(data, size - 64, size, y), _block(data, size - 32, size * _K1, _K0)
    z = (_word(data, size - 56) ^ _K0) + _mix(v[1]) * _K1
    x, y = _rotate(z + _word(data, 0), 39) * _K1, _rotate(y, 33) * _K1
    for start in range(0, (size - 1) // 64 * 64, 64):
        x = (_rotate(x + y + v[0] + _word(data, start + 16), 37) * _K1 ^ w[1]) & _MASK
        y = (_rotate(y + v[1] + _word(data, start + 48), 42) * _K1 ^ v[0]) & _MASK
        z = _rotate(z ^ w[0], 33)
        v, w = (
            _block(data, start, v[1] * _K1 & _MASK, x + w[0] & _MASK),
            _block(data, start + 32, z + w[1] & _MASK, y),
        )
        x, z = z, x
    return _pair(_pair(v[0], w[0]) + _mix(y) * _K1 + z, _pair(v[1], w[1]) + x)
