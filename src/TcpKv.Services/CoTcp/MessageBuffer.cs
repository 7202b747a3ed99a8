using System.Buffers;

namespace TcpKv.Services.CoTcp;

/// <summary>A payload in one pooled array, which grows as parts arrive.</summary>
internal sealed class MessageBuffer : IDisposable
{
    private const int LargestSharedBytes = 64 * 1024;

    // The shared pool keeps an array of each size for the thread that returned it. With a thread per connection,
    // every connection would leave its large ones as garbage that only a full collection frees.
    private static readonly ArrayPool<byte> LargeArrays = ArrayPool<byte>.Create(maxArrayLength: 2 << 20, maxArraysPerBucket: 16);

    private byte[] _array = [];

    public int Length { get; private set; }

    public int Capacity => _array.Length;

    public ReadOnlySpan<byte> Span => _array.AsSpan(0, Length);

    public void Append(ReadOnlySpan<byte> bytes)
    {
        if (Length + bytes.Length > _array.Length)
        {
            // Doubling keeps the copying linear. A pool rounds up only as far as its largest size.
            int capacity = Math.Max(Length + bytes.Length, (int)Math.Min(2L * _array.Length, Array.MaxLength));
            byte[] larger = PoolFor(capacity).Rent(capacity);
            Span.CopyTo(larger);
            PoolFor(_array.Length).Return(_array);
            _array = larger;
        }

        bytes.CopyTo(_array.AsSpan(Length));
        Length += bytes.Length;
    }

    public void Dispose()
    {
        PoolFor(_array.Length).Return(_array);
        (_array, Length) = ([], 0);
    }

    private static ArrayPool<byte> PoolFor(int length) => length > LargestSharedBytes ? LargeArrays : ArrayPool<byte>.Shared;
}
