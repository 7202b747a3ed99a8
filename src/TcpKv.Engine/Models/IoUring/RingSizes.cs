namespace TcpKv.Engine.Models.IoUring;

/// <summary>The sizes of one loop's queues, each a power of two. Running out of any costs time, never bytes.</summary>
internal sealed record RingSizes(int Submissions, int Completions, int Buffers, int BufferBytes)
{
    public static RingSizes Default { get; } = new(Submissions: 512, Completions: 4096, Buffers: 256, BufferBytes: 64 * 1024);
}
