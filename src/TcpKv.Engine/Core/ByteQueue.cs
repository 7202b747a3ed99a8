using System.Buffers;
using System.Runtime.CompilerServices;

namespace TcpKv.Engine.Core;

/// <summary>Contiguous bytes in a pooled array, which goes back to the pool as soon as they are used up.</summary>
internal struct ByteQueue
{
    private const int SmallestArray = 512;

    private byte[]? _array;
    private int _start;
    private int _end;

    public readonly int Length => _end - _start;

    public readonly int Capacity => _array?.Length ?? 0;

    public readonly bool IsEmpty => _end == _start;

    public readonly ReadOnlySpan<byte> Span => new(_array, _start, Length);

    public readonly ArraySegment<byte> Segment => new(_array ?? [], _start, Length);

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public Span<byte> Reserve(int minimumLength, ArrayPool<byte> pool)
    {
        if (_array is null || (uint)minimumLength > (uint)(_array.Length - _end)) MakeRoom(minimumLength, pool);
        return _array.AsSpan(_end);
    }

    public void Commit(int count)
    {
        ArgumentOutOfRangeException.ThrowIfGreaterThan((uint)count, (uint)((_array?.Length ?? 0) - _end), nameof(count));
        _end += count;
    }

    public void Append(ReadOnlySpan<byte> bytes, ArrayPool<byte> pool)
    {
        if (bytes.IsEmpty) return;
        bytes.CopyTo(Reserve(bytes.Length, pool));
        _end += bytes.Length;
    }

    public void Consume(int count, ArrayPool<byte> pool)
    {
        _start += count;
        if (IsEmpty) Clear(pool);
    }

    public void Clear(ArrayPool<byte> pool)
    {
        if (_array is not null) pool.Return(_array);
        this = default;
    }

    /// <summary>Moves to a smaller array, so that the few bytes after a large frame don't keep its buffer.</summary>
    public void Trim(ArrayPool<byte> pool)
    {
        if (_start > 0 && _array!.Length > 8 * Math.Max(Length, SmallestArray)) MoveTo(pool.Rent(Math.Max(Length, SmallestArray)), pool);
    }

    private void MakeRoom(int minimumLength, ArrayPool<byte> pool)
    {
        ArgumentOutOfRangeException.ThrowIfNegative(minimumLength);
        // Doubling keeps the copying linear in the size of a frame that arrives in many pieces.
        int doubled = (int)Math.Min(2L * Length, Array.MaxLength);
        MoveTo(pool.Rent(Math.Max(checked(Length + minimumLength), Math.Max(doubled, SmallestArray))), pool);
    }

    private void MoveTo(byte[] array, ArrayPool<byte> pool)
    {
        if (_array is not null)
        {
            Span.CopyTo(array);
            pool.Return(_array);
        }
        _end = Length;
        _start = 0;
        _array = array;
    }
}
