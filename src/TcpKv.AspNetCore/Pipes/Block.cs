using System.Buffers;
using System.Runtime.InteropServices;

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

    /// <summary>Where the array is, for a vectored send. Zero if it may move.</summary>
    public nint Address { get; private init; }

    /// <summary>How many bytes have been written.</summary>
    public int End { get; set; }

    public int Room => Array.Length - End;

    public Block? Following { get; private set; }

    public static Block Pinned(int length)
    {
        byte[] array = GC.AllocateUninitializedArray<byte>(length, pinned: true);
        return new Block(array) { Address = Marshal.UnsafeAddrOfPinnedArrayElement(array, 0) };
    }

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
