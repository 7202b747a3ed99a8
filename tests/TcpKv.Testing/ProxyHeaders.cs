using System.Net;
using System.Net.Sockets;
using System.Text;

namespace TcpKv.Testing;

/// <summary>PROXY headers as a proxy writes them, made apart from the product's parser.</summary>
public static class ProxyHeaders
{
    public static byte[] Line(IPEndPoint client) => Encoding.ASCII.GetBytes(client.AddressFamily == AddressFamily.InterNetwork
        ? $"PROXY TCP4 {client.Address} 127.0.0.1 {client.Port} 7000\r\n"
        : $"PROXY TCP6 {client.Address} ::1 {client.Port} 7000\r\n");

    public static byte[] Binary(IPEndPoint client, int extensionBytes = 0) => Binary(client, new byte[extensionBytes]);

    public static byte[] Field(byte type, byte[] value) => [type, .. BigEndian(value.Length), .. value];

    public static byte[] Binary(IPEndPoint client, byte[] fields)
    {
        byte[] address = client.Address.GetAddressBytes();
        byte[] block = [.. address, .. new byte[address.Length], .. BigEndian(client.Port), .. BigEndian(7000), .. fields];
        return [.. "\r\n\r\n\0\r\nQUIT\n"u8, 0x21, (byte)(address.Length == 4 ? 0x11 : 0x21), .. BigEndian(block.Length), .. block];
    }

    private static byte[] BigEndian(int number) => [(byte)(number >> 8), (byte)number];
}
