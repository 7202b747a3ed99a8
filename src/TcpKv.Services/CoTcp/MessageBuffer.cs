using System.Buffers;

namespace TcpKv.Services.CoTcp;

/// <summary>A payload in one pooled array, which grows as parts arrive.</summary>
internal sealed class MessageBuffer(ArrayPool<byte> pool) : IDisposable
{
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
            byte[] larger = pool.Rent(capacity);
            Span.CopyTo(larger);
            pool.Return(_array);
            _array = larger;
        }

        bytes.CopyTo(_array.AsSpan(Length));
        Length += bytes.Length;
    }

    public void Dispose()
    {
        pool.Return(_array);
        (_array, Length) = ([], 0);
    }
}
