using System.Buffers;

namespace TcpKv.Engine.Tests.Support;

/// <summary>A pool that knows which arrays are rented, and spoils each array that comes back, so that a later use shows.</summary>
internal sealed class CheckedPool : ArrayPool<byte>
{
    private readonly HashSet<byte[]> _rented = [];

    public int RentedBytes => _rented.Sum(array => array.Length);

    public int StrayReturns { get; private set; }

    /// <summary>Asked before each rental, which fails if it says so, as on a full heap.</summary>
    public Func<bool> IsOutOfMemory { get; set; } = () => false;

    public override byte[] Rent(int minimumLength)
    {
        if (IsOutOfMemory()) throw new InsufficientMemoryException();

        byte[] array = new byte[minimumLength];
        _rented.Add(array);
        return array;
    }

    public override void Return(byte[] array, bool clearArray = false)
    {
        if (!_rented.Remove(array)) StrayReturns++;
        Array.Fill(array, (byte)0xFF);
    }
}
