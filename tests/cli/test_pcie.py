import pytest

from support.machines import REDIRECT, bridge_config


def drawing(outcome):
    return next(section["drawing"] for section in outcome.json["sections"] if section["title"] == "PCIe")


def test_redirection_between_two_gpus(machine, on_machine):
    machine.two_gpus_on_a_switch(ports=(0, REDIRECT))
    outcome = on_machine()
    finding = outcome.finding("pcie-acs-redirect")
    assert (finding["severity"], outcome.status) == ("warning", 0)
    assert finding["evidence"] == [
        "bridge 0000:02:01.0 has ReqRedir and CmpltRedir on, between GPU 0 and GPU 1"
    ]
    for remedy in ("BIOS", "pci=disable_acs_redir=0000:02:01.0", "setpci", "NCCL_P2P_LEVEL=NVL"):
        assert remedy in finding["text"]
    assert drawing(outcome) == [
        "pci0000:00",
        "`- 0000:01:00.0 switch",
        "   |- 0000:10:00.0 GPU 0 (A100)",
        "   `- 0000:02:01.0 [ACS redirect] - 0000:11:00.0 GPU 1 (A100)",
    ]


@pytest.mark.parametrize(
    ("root_port", "ports"), [(0, (0, 0)), (0, (0x13, 0x01)), (REDIRECT, (0, 0)), (None, (None, None))]
)
def test_other_bits_and_bridges_off_the_path_are_harmless(machine, on_machine, root_port, ports):
    machine.two_gpus_on_a_switch(root_port, ports)
    machine.bridge("00:01.0/01:00.0/02:07.0", REDIRECT)
    outcome = on_machine()
    assert (outcome.json["findings"], outcome.skipped("pcie-acs-redirect")) == ([], "")


def test_gpus_on_separate_root_ports(machine, on_machine):
    for port in ("1", "2"):
        machine.bridge(f"00:0{port}.0", 0x20)
        machine.gpu(f"00:0{port}.0/0{port}:00.0")
    assert len(on_machine().finding("pcie-acs-redirect")["evidence"]) == 2
    assert on_machine(CUDA_VISIBLE_DEVICES=0).ids() == []


def test_a_gpu_and_its_network_card(machine, on_machine):
    machine.two_gpus_on_a_switch(ports=(REDIRECT,))
    assert on_machine().ids() == []
    machine.bridge("00:01.0/01:00.0/02:05.0")
    machine.rdma("00:01.0/01:00.0/02:05.0/15:00.0")
    assert "GPU 0 and its network card mlx5_0" in on_machine().finding("pcie-acs-redirect")["text"]


def test_a_virtual_machine_is_expected_to_have_it(machine, on_machine):
    machine.two_gpus_on_a_switch(ports=(REDIRECT, REDIRECT), iommu="DMA")
    machine.files({"/proc/cpuinfo": "flags\t: fpu hypervisor lahf_lm\n"})
    assert on_machine().ids("note") == ["iommu-translating", "pcie-acs-redirect"]


@pytest.mark.parametrize("length", [0, 64, 256])
def test_a_short_read_is_unknown(machine, on_machine, length):
    machine.two_gpus_on_a_switch()
    machine.bridge("00:01.0/01:00.0/02:00.0", config=bridge_config(REDIRECT)[:length])
    assert "without root" in on_machine().skipped("pcie-acs-redirect")


@pytest.mark.parametrize(
    ("mode", "expected"), [("DMA-FQ", ["iommu-translating"]), ("identity", []), (None, [])]
)
def test_the_iommu(machine, on_machine, mode, expected):
    machine.two_gpus_on_a_switch(iommu=mode)
    assert on_machine().ids() == expected


def test_cards_that_never_copy_directly_get_no_warning(machine, on_machine):
    machine.two_gpus_on_a_switch(ports=(REDIRECT, REDIRECT), iommu="DMA", device="0x2684")
    assert on_machine().ids() == []


def hgx_h100(machine, acs):
    """The layout of an eight-GPU HGX server: each GPU has a switch of its own, which it shares with a
    network card, an empty port and the switch's management endpoint."""
    for i in range(8):
        root = f"{i + 1}0:01.0"
        switch = f"{root}/{i + 1}1:00.0"
        ports = [f"{switch}/{i + 1}2:{slot}.0" for slot in ("00", "01", "02", "1f")]
        machine.bridge(root, acs)
        machine.bridge(switch, None)
        for port in ports:
            machine.bridge(port, acs)
        machine.gpu(f"{ports[1]}/{i + 1}4:00.0", device="0x2330")
        machine.rdma(f"{ports[2]}/{i + 1}5:00.0", f"mlx5_{i}")
        machine.device(f"{ports[3]}/{i + 1}6:00.0", "0x010700", "0x1000")


def test_an_eight_gpu_host(machine, on_machine):
    hgx_h100(machine, acs=0)
    outcome = on_machine()
    assert (outcome.json["findings"], outcome.skipped("pcie-acs-redirect")) == ([], "")
    assert [sum(word in line for line in drawing(outcome)) for word in ("(H100)", "RDMA")] == [8, 8]
    hgx_h100(machine, acs=REDIRECT)
    outcome = on_machine()
    assert outcome.ids() == ["pcie-acs-redirect"]
    # The GPUs reach each other over NVLink, so only the ports of each GPU and its card count.
    evidence = outcome.finding("pcie-acs-redirect")["evidence"]
    assert len(evidence) == 16 and all("its network card" in line for line in evidence)
