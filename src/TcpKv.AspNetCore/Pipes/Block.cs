using System.Buffers;

namespace TcpKv.AspNetCore.Pipes;

/// <summary>
/// One link of a <see cref="BlockChain"/>. Its <c>Memory</c> is always the whole array, so appending changes nothing
/// that a reader on another thread looks at.
/// </summary>
internal sealed class Block : ReadOnlySequenceSegment<byte>
{
    public Block(byte[] array)
    {
        Array = array;
        Memory = array;
    }

    public byte[] Array { get; }

    /// <summary>How many bytes have been written.</summary>
    public int End { get; set; }

    public int Room => Array.Length - End;

    public Block? Following { get; private set; }

    public void Link(Block following)
    {
        following.RunningIndex = RunningIndex + End;
        Following = following;
        Next = following;
    }

    public void Reset()
    {
        End = 0;
        RunningIndex = 0;
        Following = null;
        Next = null;
    }
}
