namespace TcpKv.Examples.Tests;

public class ChatTests
{
    [Fact]
    public void Lines_reach_the_other_members_as_plain_text()
    {
        using ServerProcess chat = Example.Start("Chat", Contenders.ThreadPerConnection);
        Assert.Contains($"Model {Contenders.ThreadPerConnection}", chat.Log);
        Peer first = chat.Connect("Chat");
        Assert.Equal("* you are guest1", first.ReceiveLine());
        Peer second = chat.Connect("Chat");
        Assert.Equal("* guest2 joined", first.ReceiveLine());

        second.Send("héllo\r\n\u001b[2Jbye\n");
        second.HalfClose();

        Assert.Equal(["guest2: héllo", "guest2: [2Jbye", "* guest2 left"], [first.ReceiveLine(), first.ReceiveLine(), first.ReceiveLine()]);
    }
}
