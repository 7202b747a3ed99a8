using System.Buffers;
using System.Diagnostics;

namespace TcpKv.AspNetCore.Pipes;

/// <summary>The front of a <see cref="BlockChain"/>. It stays valid while more is appended.</summary>
internal readonly record struct BlockRange(Block? First, int Start, long Length)
{
    public bool IsEmpty => Length == 0;

    public ReadOnlySpan<byte> FirstSpan => First!.Array.AsSpan(Start, (int)Math.Min(Length, First.End - Start));
}

/// <summary>A queue of bytes that never move. It holds no block while it is empty, so an idle connection holds none.</summary>
internal struct BlockChain
{
    // Longer chains grow by large blocks. A writer to a slow reader holds less than this, and large blocks at both ends would be mostly waste.
    private const int LongChainBytes = 128 << 10;

    private Block? _head;
    private Block? _tail;
    private int _start;

    public long Length { readonly get; private set; }

    /// <summary>The size of the blocks, which is what the bytes cost.</summary>
    public long HeldBytes { readonly get; private set; }

    /// <summary>What the last block can still take.</summary>
    public readonly int Room => _tail?.Room ?? 0;

    public readonly BlockRange Front(long length)
    {
        Debug.Assert(length > 0 && length <= Length);
        (Block block, int start) = (_head!, _start);
        while (start == block.End) (block, start) = (block.Following!, 0);
        return new BlockRange(block, start, length);
    }

    /// <summary>Valid for a chain that only <see cref="Append(ReadOnlySpan{byte})"/> filled, since that leaves no gaps.</summary>
    public readonly ReadOnlySequence<byte> AsSequence() =>
        _head is null ? default : new ReadOnlySequence<byte>(_head, _start, _tail!, _tail!.End);

    /// <summary>How far into <see cref="AsSequence"/> a position is. Null for the default position, which names no block.</summary>
    public readonly long? OffsetOf(SequencePosition position) => position.GetObject() switch
    {
        null => null,
        var block when _head is not null => ((Block)block).RunningIndex + position.GetInteger() - (_head.RunningIndex + _start),
        _ => -1,
    };

    /// <summary>The last block, with room for at least <paramref name="minimumLength"/> bytes.</summary>
    public Block Reserve(int minimumLength) => Room >= minimumLength ? _tail! : Grow(minimumLength);

    public void Commit(int count)
    {
        Debug.Assert(count > 0 && count <= Room);
        _tail!.End += count;
        Length += count;
    }

    public void Append(ReadOnlySpan<byte> bytes)
    {
        while (!bytes.IsEmpty)
        {
            Block tail = Room > 0 ? _tail! : Grow(Math.Min(bytes.Length, BlockPool.LargeBytes));
            int count = Math.Min(bytes.Length, tail.Room);
            bytes[..count].CopyTo(tail.Array.AsSpan(tail.End));
            Commit(count);
            bytes = bytes[count..];
        }
    }

    /// <summary>Takes over the blocks of a chain that nobody has consumed from.</summary>
    public void Append(in BlockChain other)
    {
        Debug.Assert(other._start == 0 && other._head is not null);
        if (_tail is null) _head = other._head;
        else _tail.Link(other._head);
        _tail = other._tail;
        Length += other.Length;
        HeldBytes += other.HeldBytes;
    }

    /// <summary>Drops bytes from the front, and returns the blocks that they leave empty.</summary>
    /// <param name="count">How many bytes to drop.</param>
    /// <param name="keepsLast">Whether to keep the last block, because the application may still write into it.</param>
    public void Consume(long count, bool keepsLast = false)
    {
        Debug.Assert(count >= 0 && count <= Length);
        Length -= count;
        long start = _start + count;
        while (_head is { } head && start >= head.End && !(keepsLast && head == _tail))
        {
            start -= head.End;
            HeldBytes -= head.Array.Length;
            _head = head.Following;
            BlockPool.Return(head);
        }
        _start = (int)start;
        if (_head is null) _tail = null;
    }

    private Block Grow(int minimumLength)
    {
        Block block = BlockPool.Rent(Length < LongChainBytes ? minimumLength : Math.Max(minimumLength, BlockPool.LargeBytes));
        if (_tail is null) _head = block;
        else _tail.Link(block);
        HeldBytes += block.Array.Length;
        return _tail = block;
    }
}
