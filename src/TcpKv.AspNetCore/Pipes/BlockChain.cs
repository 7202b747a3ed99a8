using System.Buffers;
using System.Diagnostics;

namespace TcpKv.AspNetCore.Pipes;

/// <summary>A queue of bytes that never move. It holds no block while it is empty, so an idle connection holds none.</summary>
internal struct BlockChain
{
    private Block? _head;
    private Block? _tail;
    private int _start;

    public long Length { readonly get; private set; }

    /// <summary>The size of the blocks, which is what the bytes cost.</summary>
    public long HeldBytes { readonly get; private set; }

    public readonly ReadOnlySpan<byte> FirstSpan => _head!.Array.AsSpan(_start, _head.End - _start);

    /// <summary>Valid for a chain that only <see cref="Append(ReadOnlySpan{byte})"/> filled, since that leaves no gaps.</summary>
    public readonly ReadOnlySequence<byte> AsSequence() =>
        _head is null ? ReadOnlySequence<byte>.Empty : new ReadOnlySequence<byte>(_head, _start, _tail!, _tail!.End);

    /// <summary>How far into <see cref="AsSequence"/> a position is.</summary>
    public readonly long OffsetOf(SequencePosition position) => position.GetObject() is Block block && _head is not null
        ? block.RunningIndex + position.GetInteger() - (_head.RunningIndex + _start)
        : 0;

    /// <summary>The last block, with room for at least <paramref name="minimumLength"/> bytes.</summary>
    public Block Reserve(int minimumLength) =>
        _tail is { } tail && tail.Room >= minimumLength ? tail : Grow(minimumLength);

    public void Commit(int count)
    {
        ArgumentOutOfRangeException.ThrowIfGreaterThan((uint)count, (uint)(_tail?.Room ?? 0), nameof(count));
        if (count == 0) return;

        _tail!.End += count;
        Length += count;
    }

    public void Append(ReadOnlySpan<byte> bytes)
    {
        while (!bytes.IsEmpty)
        {
            Block tail = _tail is { Room: > 0 } ? _tail : Grow(Math.Min(bytes.Length, BlockPool.LargeBytes));
            int count = Math.Min(bytes.Length, tail.Room);
            bytes[..count].CopyTo(tail.Array.AsSpan(tail.End));
            tail.End += count;
            Length += count;
            bytes = bytes[count..];
        }
    }

    /// <summary>Takes over all of a chain that nobody has consumed from, and leaves it empty.</summary>
    public void Append(ref BlockChain other)
    {
        Debug.Assert(other._start == 0);
        if (other.Length == 0)
        {
            other.Clear();
        }
        else if (_tail is null)
        {
            this = other;
        }
        else if (other.Length <= _tail.Room || other.Length < other.HeldBytes / 4)
        {
            // Linked as they are, many small flushes would each keep a whole block.
            AppendCopyOf(other);
            other.Clear();
        }
        else
        {
            _tail.Link(other._head!);
            _tail = other._tail;
            Length += other.Length;
            HeldBytes += other.HeldBytes;
        }
        other = default;
    }

    public void AppendCopyOf(in BlockChain other)
    {
        Debug.Assert(other._start == 0);
        for (Block? block = other._head; block is not null; block = block.Following) Append(block.Array.AsSpan(0, block.End));
    }

    /// <summary>Drops bytes from the front, and returns the blocks that they leave empty.</summary>
    public void Consume(long count)
    {
        Debug.Assert(count >= 0 && count <= Length);
        Length -= count;
        long start = _start + count;
        while (_head is { } head && start >= head.End)
        {
            start -= head.End;
            HeldBytes -= head.Array.Length;
            _head = head.Following;
            BlockPool.Return(head);
        }
        _start = (int)start;
        if (_head is null) _tail = null;
    }

    public void Clear() => Consume(Length);

    private Block Grow(int minimumLength)
    {
        Block block = BlockPool.Rent(Length < BlockPool.LargeBytes ? minimumLength : Math.Max(minimumLength, BlockPool.LargeBytes));
        if (_tail is null) _head = block;
        else _tail.Link(block);
        HeldBytes += block.Array.Length;
        return _tail = block;
    }
}
