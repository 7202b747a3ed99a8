using System.Buffers.Binary;
using System.Runtime.CompilerServices;
using System.Text;

namespace TcpKv.Cli.Load;

/// <summary>
/// Chooses requests, and gives each key's bytes and its one right value. Both are computed from the key's number, since a
/// table of them would cost the client a cache miss per request. It serves one thread, and a span lasts until the next call.
/// </summary>
internal sealed class KeySpace
{
    private const int Digits = sizeof(ulong);

    private readonly int _keys;
    private readonly long _readsBelow;
    private readonly int _keyBytes;
    private readonly byte[] _key;
    private readonly byte[] _value;
    private readonly ulong? _shortKeyBits;
    private int? _nextInOrder;

    public KeySpace(Workload workload)
    {
        _keys = workload.Keys;
        _readsBelow = (long)(workload.ReadShare * (1L << 31));
        _keyBytes = workload.KeyBytes;
        ValueBytes = workload.ValueBytes;
        Scratch = new byte[workload.Script?.LongestReplyPattern ?? 0];

        // With the size in the key, runs with values of different sizes can share a server.
        string prefix = $"load:{ValueBytes}:";
        int keyRoom = Math.Max(Digits, _keyBytes);
        _key = Encoding.ASCII.GetBytes(prefix.PadRight(keyRoom, '0')[..keyRoom]);
        _shortKeyBits = _keyBytes < prefix.Length + Digits ? ShortKeyBits(ValueBytes) : null;

        // No stretch of a value equals another, so a part out of place is noticed.
        _value = new Random(Seed: 1).GetItems("abcdefghijklmnopqrstuvwxyz"u8, Math.Max(Digits, ValueBytes));
    }

    public int ValueBytes { get; }

    public Random Random { get; } = new();

    /// <summary>Room for any reply of the workload's script.</summary>
    public byte[] Scratch { get; }

    /// <summary>A key ends in its number, four bits to a byte.</summary>
    public static long DistinctKeys(int keyBytes) => 1L << (4 * Math.Min(keyBytes, Digits));

    /// <summary>A key space whose requests write every key once, in order.</summary>
    public static KeySpace ForFilling(Workload workload) => new(workload) { _nextInOrder = 0 };

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public (int Key, bool IsWrite) NextRequest()
    {
        if (_nextInOrder is not null)
            return (_nextInOrder++.Value, true);

        long bits = Random.NextInt64();
        return ((int)(((uint)bits * (long)_keys) >> 32), bits >> 32 >= _readsBelow);
    }

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public ReadOnlySpan<byte> Key(int number)
    {
        ulong ending = _shortKeyBits is { } bits ? Nibbles(number) | bits : Hexadecimal(number);
        BinaryPrimitives.WriteUInt64BigEndian(_key.AsSpan(_key.Length - Digits), ending);
        return _key.AsSpan(_key.Length - _keyBytes);
    }

    /// <summary>It starts with the key's number, lowest digit first, so that even short values differ.</summary>
    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public ReadOnlySpan<byte> Value(int number)
    {
        BinaryPrimitives.WriteUInt64LittleEndian(_value, Hexadecimal(number));
        return _value.AsSpan(0, ValueBytes);
    }

    /// <summary>
    /// The upper halves of the last bytes of a key with no room for the prefix. Each starts with the bits 10, as no UTF-8
    /// character does, so the key is nobody's text. The other two bits of each hold the value's size.
    /// </summary>
    private static ulong ShortKeyBits(int valueBytes)
    {
        ulong bits = 0x8080808080808080;
        for (int index = 0; index < Digits; index++, valueBytes >>= 2)
            bits |= (ulong)(valueBytes & 3) << ((8 * index) + 4);
        return bits;
    }

    /// <summary>Spreads each four bits to a byte.</summary>
    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    private static ulong Nibbles(int number)
    {
        ulong nibbles = (uint)number;
        nibbles = (nibbles | (nibbles << 16)) & 0x0000FFFF0000FFFF;
        nibbles = (nibbles | (nibbles << 8)) & 0x00FF00FF00FF00FF;
        return (nibbles | (nibbles << 4)) & 0x0F0F0F0F0F0F0F0F;
    }

    /// <summary>Eight ASCII digits at once: those above 9 are moved up to the letters.</summary>
    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    private static ulong Hexadecimal(int number)
    {
        ulong nibbles = Nibbles(number);
        ulong letters = ((nibbles + 0x0606060606060606) >> 4) & 0x0101010101010101;
        return nibbles + 0x3030303030303030 + (letters * ('a' - '9' - 1));
    }
}
