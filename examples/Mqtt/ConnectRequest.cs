namespace Mqtt;

internal enum ConnectResult : byte
{
    Accepted = 0,
    WrongVersion = 1,
    IdRejected = 2,
    WrongPassword = 4,
}

internal sealed record ConnectRequest(string ClientId, bool IsClean, int KeepAliveSeconds, Message? Will, ReadOnlyMemory<byte> Password)
{
    private const int Reserved = 0x01, Clean = 0x02, HasWill = 0x04, HasPassword = 0x40, HasUser = 0x80;

    /// <summary>Returns null for another version of the protocol.</summary>
    public static ConnectRequest? Read(PacketReader packet)
    {
        if ((packet.Text(), packet.Byte()) is not ("MQTT", 4)) return null;

        int flags = packet.Byte();
        int willQos = flags >> 3 & 3;
        Packet.Require(!Has(Reserved) && willQos < 3);
        int keepAliveSeconds = packet.Number();
        string clientId = packet.Text();

        // The will outlives this frame, so it is copied.
        Message? will = Has(HasWill) ? new Message(packet.Topic(), packet.Binary().ToArray(), willQos) : null;
        if (Has(HasUser)) packet.Text();
        ReadOnlyMemory<byte> password = Has(HasPassword) ? packet.Binary() : default;
        Packet.Require(packet.Rest.IsEmpty);
        return new ConnectRequest(clientId, Has(Clean), keepAliveSeconds, will, password);

        bool Has(int flag) => (flags & flag) != 0;
    }
}
