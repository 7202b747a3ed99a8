using System.Numerics;

namespace TcpKv.Engine.Models.IoUring;

/// <summary>The sizes of one loop's queues, each a power of two. Running out of any costs time, never bytes.</summary>
internal sealed record RingSizes(int Submissions, int Completions, int Buffers, int BufferBytes)
{
    public static RingSizes Default { get; } = new(Submissions: 512, Completions: 4096, Buffers: 256, BufferBytes: 64 * 1024);

    /// <summary>
    /// The bytes after which a multishot receive ends, or 0 to use none. Without this limit, which older kernels lack,
    /// a peer that never reads could fill every buffer before the loop pauses it, and its connection would keep a copy.
    /// </summary>
    public int MultishotBytes { get; init; } = Environment.OSVersion.Version >= new Version(6, 18) ? 128 * 1024 : 0;

    /// <summary>All loops' buffers together take a sixteenth of the memory at most, but each loop gets 128 KiB.</summary>
    public static RingSizes For(long availableBytes, int loops)
    {
        const int FewestBuffers = 32;
        const int SmallestBuffer = 4096;

        long share = Math.Clamp(availableBytes / 16 / loops, FewestBuffers * SmallestBuffer, Default.Buffers * Default.BufferBytes);
        int bytes = 1 << BitOperations.Log2((ulong)share);
        int bufferBytes = Math.Min(bytes / FewestBuffers, Default.BufferBytes);
        return Default with { Buffers = bytes / bufferBytes, BufferBytes = bufferBytes };
    }
}
