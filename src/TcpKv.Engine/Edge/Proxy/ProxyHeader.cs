using System.Buffers;
using System.Buffers.Binary;
using System.Net;
using TcpKv.Engine.Core;
using TcpKv.Engine.Edge.Listening;

namespace TcpKv.Engine.Edge.Proxy;

/// <summary>
/// Reads the header of HAProxy's PROXY protocol, version 1 or 2, from reads of any size. It keeps at most
/// <see cref="ProxyLine.MaxBytes"/> bytes besides the bounded fields, and fails at the first byte that no header could have there.
/// </summary>
internal sealed class ProxyHeader
{
    private const int CommandAt = 12;
    private const int FamilyAt = 13;
    private const int LengthAt = 14;
    private const int FixedBytes = 16;
    private const byte Local = 0x20;
    private const byte Proxy = 0x21;
    private const int IPv4 = 1;
    private const int IPv6 = 2;
    private const int Unix = 3;
    private const int LastTransport = 2;
    private const int IPv4BlockBytes = 12;
    private const int IPv6BlockBytes = 36;
    private const int UnixBlockBytes = 216;

    private readonly byte[] _start = new byte[ProxyLine.MaxBytes];
    private int _seen;
    private ProxyFieldReader? _fields;

    /// <summary>What the header says, once it is whole.</summary>
    public ProxyInfo? Info { get; private set; }

    private static ReadOnlySpan<byte> Signature => "\r\n\r\n\0\r\nQUIT\n"u8;

    /// <summary>Takes the next bytes of the connection.</summary>
    /// <param name="input">They need not be offered again.</param>
    /// <param name="used">With <see cref="OperationStatus.Done"/>, where the client's own bytes begin.</param>
    /// <returns>Done, NeedMoreData or InvalidData.</returns>
    public OperationStatus Read(ReadOnlySpan<byte> input, out int used)
    {
        used = input.Length;
        if (input.IsEmpty) return OperationStatus.NeedMoreData;

        int seenBefore = _seen;
        if (_seen < _start.Length) input[..Math.Min(input.Length, _start.Length - _seen)].CopyTo(_start.AsSpan(_seen));
        _seen += input.Length;

        ReadOnlySpan<byte> start = _start.AsSpan(0, Math.Min(_seen, _start.Length));
        OperationStatus status = start[0] == Signature[0]
            ? ReadBinary(start, input, out int length, out ProxyInfo? info)
            : ProxyLine.Read(start, out length, out info);
        if (status != OperationStatus.Done) return status;

        Info = info;
        used = length - seenBefore;
        return status;
    }

    private static IPEndPoint ToEndPoint(ReadOnlySpan<byte> address, ReadOnlySpan<byte> port) =>
        new(new IPAddress(address).Unmapped(), BinaryPrimitives.ReadUInt16BigEndian(port));

    // The addresses are within the start. The fields that follow them, up to 64 KiB, are read from each new input.
    private OperationStatus ReadBinary(ReadOnlySpan<byte> start, ReadOnlySpan<byte> input, out int length, out ProxyInfo? info)
    {
        length = 0;
        info = null;
        if (!Signature.StartsWith(start[..Math.Min(start.Length, Signature.Length)])) return OperationStatus.InvalidData;
        if (start.Length <= CommandAt) return OperationStatus.NeedMoreData;
        if (start[CommandAt] is not (Local or Proxy)) return OperationStatus.InvalidData;
        if (start.Length <= FamilyAt) return OperationStatus.NeedMoreData;

        // With LOCAL, a receiver must ignore the family and the addresses.
        int familyAndTransport = start[CommandAt] == Local ? 0 : start[FamilyAt];
        int family = familyAndTransport >> 4;
        int transport = familyAndTransport & 0xF;
        if (family > Unix || transport > LastTransport) return OperationStatus.InvalidData;
        if (start.Length < FixedBytes) return OperationStatus.NeedMoreData;

        int addressBytes = transport == 0 ? 0 : family switch { IPv4 => 4, IPv6 => 16, _ => 0 };
        int blockBytes = addressBytes == 0 ? 0 : (2 * addressBytes) + (2 * sizeof(ushort));
        length = FixedBytes + BinaryPrimitives.ReadUInt16BigEndian(start[LengthAt..]);
        if (length < FixedBytes + blockBytes) return OperationStatus.InvalidData;

        int fieldsAt = FixedBytes + (start[FamilyAt] >> 4) switch { IPv4 => IPv4BlockBytes, IPv6 => IPv6BlockBytes, Unix => UnixBlockBytes, _ => 0 };
        int inputAt = _seen - input.Length;
        int from = Math.Max(fieldsAt, inputAt), to = Math.Min(length, _seen);
        if (from < to && start[CommandAt] == Proxy) (_fields ??= new ProxyFieldReader()).Read(input[(from - inputAt)..(to - inputAt)]);
        if (_seen < length) return OperationStatus.NeedMoreData;

        info = new ProxyInfo(null, null, _fields?.Fields ?? []);
        if (addressBytes == 0) return OperationStatus.Done;

        ReadOnlySpan<byte> addresses = start[FixedBytes..], ports = addresses[(2 * addressBytes)..];
        info = info with
        {
            Client = ToEndPoint(addresses[..addressBytes], ports),
            Destination = ToEndPoint(addresses.Slice(addressBytes, addressBytes), ports[sizeof(ushort)..]),
        };
        return OperationStatus.Done;
    }
}
